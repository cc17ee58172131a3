"""`shardline embed`."""

import contextlib
import csv
import hashlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from shardline._base.console import printable, say, spreadsheet_text
from shardline._base.errors import UsageError, import_extra
from shardline._base.escapes import escape, unescape
from shardline._base.progress import Progress
from shardline._base.tasks import Workers
from shardline._base.types import JsonObject
from shardline._dataflow import runner_for
from shardline._dataset import Dataset
from shardline._engine import Outcome
from shardline._jobs.train import planned
from shardline._storage.folders import Folder, not_ours, open_folder
from shardline._training import backends
from shardline._training.features.extraction import Extracted
from shardline._training.features.listing import by_shard
from shardline._training.features.table import Table, blocks
from shardline._training.plan import Plan, Runtime
from shardline._training.run.features import Features

_CHECKSUMS = ".shardline-checksums"


def run(job: JsonObject) -> Outcome:
    if "pack_job" in job:
        job = _after_packing(job)
    dataset, folder = dataset_and_folder(job)
    splits = [job["split"]] if job["split"] else list(dataset.splits)
    counts = {split: dataset.steps(split, 1) for split in splits}

    files = _OwnFiles(folder)
    files.require_ours([f"{split}.{ending}" for split in splits for ending in ("npy", "csv")])
    if beam := job.get("beam"):
        job = {**job, "workers": Workers(runner_for(beam, "embed", str(folder), [dataset.path]))}
    plan, features = extract(job, dataset, counts, folder)
    text = ""
    for split, table in features.tables.items():
        _write_array(files, split, table)
        _write_names(files, split, dataset, job.get("is_labelled", True))
        text += f"{printable(str(folder))}/{split}.npy: {table.count:,} x {table.width:,}\n"
    result = {
        "folder": escape(plan.output),
        "model": plan.options.model,
        "size": plan.options.size,
        "width": next((table.width for table in features.tables.values()), None),
        "images": counts,
        "computed": features.computed,
    }
    return Outcome(result, text)


def _after_packing(job: JsonObject) -> JsonObject:
    """Both jobs share one question and one time limit."""
    (launch,), started = import_extra("beam", "shardline._dataflow.launch"), time.monotonic()
    _OwnFiles(open_folder(unescape(job["request"]["output"]))).require_ours(
        ["train.npy", "train.csv"]
    )
    say(launch.run(job["pack_job"]).text.rstrip())
    left = job["beam"].get("time_limit", 0) - (time.monotonic() - started)
    return {
        **job,
        "beam": job["beam"] | {"yes": job["pack_job"]["beam"].get("yes"), "time_limit": left},
    }


def dataset_and_folder(job: JsonObject) -> tuple[Dataset, Folder]:
    request = job["request"]
    outage = Runtime(**request["runtime"]).outage
    dataset = Dataset(unescape(request["dataset"]), outage=outage)
    return dataset, open_folder(unescape(request["output"]), outage)


def extract(
    job: JsonObject, dataset: Dataset, counts: dict[str, int], folder: Folder
) -> tuple[Plan, Extracted]:
    """The plan, and its model's features."""
    with backends.explained(dataset.path):
        devices = backends.detect(Runtime(**job["request"]["runtime"]))
        plan = planned(job, devices)
        features = Features.of(plan, dataset, devices)
        if features.model.weights_from == "none" or not features.head:
            raise UsageError(
                f"{plan.options.model} has no features to write. They need a model that ends in "
                "Dense(num_classes), and pretrained weights or an earlier run's --weights"
            )
        if plan.workers and not features.are_rounded:
            raise UsageError(
                f"only dinov2-small and dinov2-base run on Beam's workers, and not "
                f"{plan.options.model}. Choose one as --model, or leave out --runner"
            )
        rounded = features.are_rounded and plan.runtime.precision == "auto"
        extracted = features.extract(counts, rounded, str(folder))
        devices.disband()
        return plan, extracted


class _OwnFiles:
    """Label files have the same names and columns as ours, so we keep our files' checksums."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._checksums = (folder.read_text(_CHECKSUMS) or "").split()

    def require_ours(self, names: list[str]) -> None:
        for name in filter(self._folder.has, names):
            with self._folder.read(name) as path:
                checksum = _checksum(path)
            if checksum not in self._checksums and not self._is_from_before_checksums(name):
                raise not_ours(f"{self._folder}/{name}")
            self._checksums.append(checksum)

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[Path]:
        with self._folder.create(name) as path:
            yield path
            self._checksums.append(_checksum(path))
            self._folder.write_text(_CHECKSUMS, "\n".join(dict.fromkeys(self._checksums)))

    def _is_from_before_checksums(self, name: str) -> bool:
        """Then both of a split's files lie beside a feature cache."""
        names, split = self._folder.names(), name.partition(".")[0]
        has_cache = any(re.fullmatch(r"[0-9a-f]{16}/[0-9a-f]{16}\.npz", n) for n in names)
        if _CHECKSUMS in names or not (has_cache and {f"{split}.npy", f"{split}.csv"} <= {*names}):
            return False
        with self._folder.read(f"{split}.csv") as path, path.open("rb") as file:
            return file.readline() == b"path,label\r\n"


def _checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _write_array(files: _OwnFiles, split: str, table: Table) -> None:
    header = {"descr": "<f4", "fortran_order": False, "shape": (table.count, table.width)}
    with (
        Progress(f"Writing {split}.npy", table.count) as progress,
        files.create(f"{split}.npy") as path,
        path.open("wb") as file,
    ):
        np.lib.format.write_array_header_1_0(file, header)
        for start, stop in blocks(range(table.count)):
            file.write(table.features(start, stop).data)
            progress.advance(stop - start)


def _write_names(files: _OwnFiles, split: str, dataset: Dataset, is_labelled: bool) -> None:
    count = dataset.splits[split].records
    with (
        Progress(f"Writing {split}.csv", count) as progress,
        files.create(f"{split}.csv") as path,
        path.open("w", encoding="utf-8", newline="") as file,
    ):
        rows = csv.writer(file)
        rows.writerow(["path", "label"])
        for listed in by_shard(dataset, split, count):
            for _, name, labels in listed:
                names = [dataset.classes[label] for label in labels if is_labelled]
                cells = os.fsdecode(name), ";".join(names)
                rows.writerow(map(spreadsheet_text, cells))
            progress.advance(len(listed))
