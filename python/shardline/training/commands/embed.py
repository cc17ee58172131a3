"""`shardline embed`."""

import csv
import os
from typing import TYPE_CHECKING

import numpy as np

import shardline
from shardline._base.console import printable, spreadsheet_text
from shardline._base.escapes import escape
from shardline._base.progress import Progress
from shardline.dataset import Dataset
from shardline.errors import UsageError
from shardline.job import Result
from shardline.storage.folders import Folder, open_folder
from shardline.storage.outage import Outage
from shardline.training.features.listing import by_shard
from shardline.training.features.table import Table, blocks
from shardline.training.json_object import JsonObject
from shardline.training.options import Job
from shardline.training.startup import load_tensorflow

if TYPE_CHECKING:
    from shardline.training.features.extraction import Features


def run(description: JsonObject) -> Result:
    job = Job.from_description(description)
    if job.output == job.dataset:
        raise UsageError(f"FOLDER is the dataset itself, {job.dataset}. Give it one of its own")
    dataset = shardline.open(job.dataset, outage=job.runtime.outage)
    splits = [description["split"]] if description["split"] else list(dataset.splits)
    counts = {split: dataset.steps(split, 1) for split in splits}
    folder = open_folder(job.output, Outage(job.runtime.outage))

    load_tensorflow()
    job, features = extract(job, dataset, counts, folder)
    text = ""
    for split, table in features.tables.items():
        _write_array(folder, split, table)
        _write_names(folder, split, dataset)
        text += f"{printable(str(folder))}/{split}.npy: {table.count:,} x {table.width:,}\n"
    result = {
        "folder": escape(job.output),
        "model": job.options.model,
        "size": job.options.size,
        "width": next((table.width for table in features.tables.values()), None),
        "images": counts,
        "computed": features.computed,
    }
    return Result(result, text)


def extract(
    job: Job, dataset: Dataset, counts: dict[str, int], folder: Folder
) -> tuple[Job, "Features"]:
    """The job with its model chosen, and that model's features. TensorFlow has been loaded."""
    from shardline.training.backends import tensorflow
    from shardline.training.features import extraction, linear_head
    from shardline.training.run import assembly, choice, inputs

    with tensorflow.explained(job.dataset):
        devices = tensorflow.detect(job.runtime)
        job = choice.decide(job, None, devices)
        model = assembly.build_model(job, dataset, devices)
        head = linear_head.LinearHead.find(model.classifier, job.options.size)
        if model.weights_from == "none" or not head:
            raise UsageError(
                f"{job.options.model} has no features to write. They need a model that ends in "
                "Dense(num_classes), and pretrained weights or an earlier run's --weights"
            )
        read = inputs.Inputs(dataset, job, devices).chosen
        features = extraction.extract(dataset, counts, head, job.options, read, devices, folder)
        devices.last_barrier()
        return job, features


def _write_array(folder: Folder, split: str, table: Table) -> None:
    header = {"descr": "<f4", "fortran_order": False, "shape": (table.count, table.width)}
    with (
        Progress(f"Writing {split}.npy", table.count) as progress,
        folder.create(f"{split}.npy") as path,
        path.open("wb") as file,
    ):
        np.lib.format.write_array_header_1_0(file, header)
        for start, stop in blocks(range(table.count)):
            file.write(table.features(start, stop).data)
            progress.advance(stop - start)


def _write_names(folder: Folder, split: str, dataset: Dataset) -> None:
    count = dataset.splits[split].records
    with (
        Progress(f"Writing {split}.csv", count) as progress,
        folder.create(f"{split}.csv") as path,
        path.open("w", encoding="utf-8", newline="") as file,
    ):
        rows = csv.writer(file)
        rows.writerow(["path", "label"])
        for listed in by_shard(dataset, split, count):
            for _, name, labels in listed:
                cells = os.fsdecode(name), ";".join(dataset.classes[label] for label in labels)
                rows.writerow(map(spreadsheet_text, cells))
            progress.advance(len(listed))
