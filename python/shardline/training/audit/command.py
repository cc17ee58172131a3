"""`shardline audit --deep`."""

import importlib
import json
from collections.abc import Mapping
from typing import Any

import shardline
from shardline import _engine
from shardline._base.escapes import unescape
from shardline.dataset import Dataset
from shardline.errors import missing_package
from shardline.job import Result
from shardline.training.commands import embed
from shardline.training.features.table import Joined, Table
from shardline.training.options import Job
from shardline.training.startup import load_tensorflow
from shardline.training.storage.folders import open_folder
from shardline.training.storage.outage import Outage


def run(description: dict[str, Any]) -> Result:
    job = Job.from_description(description)
    dataset = shardline.open(job.dataset, outage=job.runtime.outage)
    try:
        importlib.import_module("faiss")
    except ImportError as error:
        raise missing_package(error, "train") from error
    load_tensorflow()
    counts = {name: split.records for name, split in dataset.splits.items()}
    store = open_folder(job.output, Outage(job.runtime.outage))
    job, features = embed.extract(job, dataset, counts, store)
    outcome = audit(dataset, features.tables, job.options.model, description["audit"])
    return Result(outcome.json, unescape(outcome.text), int(bool(outcome.failure)), outcome.failure)


def audit(
    dataset: Dataset,
    tables: Mapping[str, Table],
    model: str,
    request: Mapping[str, Any],
    penalty: float | None = None,
) -> _engine.Outcome:
    """`tables` hold every record. `penalty` is a head's, if one has been fitted to them."""
    from shardline.training.audit import labels, neighbours, outliers

    splits = [tables[name] for name in ("train", "validation", "test") if name in tables]
    table = Joined([(split, range(split.count)) for split in splits])  # As the engine numbers them.
    suspects, alike = labels.review(table, penalty)
    strays = outliers.find(table)
    strayed = {record for record, _ in strays}
    leads = {
        "model": model,
        # No class would be right for an outlier.
        "mislabelled": [suspect for suspect in suspects if suspect.record not in strayed],
        "alike_classes": alike,
        "outliers": strays,
    }
    pairs = neighbours.nearest_pairs(table)
    answer = _engine.native().finish_deep_audit(
        dataset._native, json.dumps(request), json.dumps(leads), pairs, bool(request)
    )
    return _engine.Outcome(**json.loads(answer))
