"""`shardline embed`."""

import csv
import os
from typing import TYPE_CHECKING, Any

import numpy as np

import shardline
from shardline._base.console import printable, spreadsheet_text
from shardline._base.escapes import escape
from shardline.dataset import Dataset
from shardline.errors import UsageError
from shardline.job import Result
from shardline.training.features.listing import by_shard
from shardline.training.features.table import Table, blocks
from shardline.training.options import Job
from shardline.training.startup import load_tensorflow
from shardline.training.storage.folders import Folder, open_folder
from shardline.training.storage.outage import Outage

if TYPE_CHECKING:
    from shardline.training.features.extraction import Features


def run(description: dict[str, Any]) -> Result:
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
        batches = inputs.Inputs(dataset, job, devices)
        return job, extraction.extract(dataset, counts, head, job.options, batches, devices, folder)


def _write_array(folder: Folder, split: str, table: Table) -> None:
    header = {"descr": "<f4", "fortran_order": False, "shape": (table.count, table.width)}
    with folder.create(f"{split}.npy") as path, path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks(range(table.count)):
            file.write(table.read(*block)[0].data)


def _write_names(folder: Folder, split: str, dataset: Dataset) -> None:
    with (
        folder.create(f"{split}.csv") as path,
        path.open("w", encoding="utf-8", newline="") as file,
    ):
        rows = csv.writer(file)
        rows.writerow(["path", "label"])
        for listed in by_shard(dataset, split, dataset.splits[split].records):
            for _, name, labels in listed:
                cells = os.fsdecode(name), ";".join(dataset.classes[label] for label in labels)
                rows.writerow(map(spreadsheet_text, cells))
