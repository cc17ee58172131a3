"""`shardline audit --deep`."""

import shardline
from shardline._base.escapes import unescape
from shardline.errors import import_extra
from shardline.job import Result
from shardline.storage.folders import open_folder
from shardline.storage.outage import Outage
from shardline.training.commands import embed
from shardline.training.json_object import JsonObject
from shardline.training.options import Job
from shardline.training.startup import load_tensorflow


def run(description: JsonObject) -> Result:
    job = Job.from_description(description)
    dataset = shardline.open(job.dataset, outage=job.runtime.outage)
    import_extra("train", "faiss")
    load_tensorflow()
    from shardline.training.audit import findings

    counts = {name: split.records for name, split in dataset.splits.items()}
    store = open_folder(job.output, Outage(job.runtime.outage))
    job, features = embed.extract(job, dataset, counts, store)
    outcome = findings.audit(dataset, features.tables, job.options.model, description["audit"])
    return Result(outcome.json, unescape(outcome.text), int(bool(outcome.failure)), outcome.failure)
