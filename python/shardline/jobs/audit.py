"""`shardline audit --deep`."""

from shardline._base.escapes import unescape
from shardline.errors import import_extra
from shardline.job import Result
from shardline.jobs import embed
from shardline.training.json_object import JsonObject
from shardline.training.startup import load_tensorflow


def run(job: JsonObject) -> Result:
    dataset, store = embed.dataset_and_folder(job)
    import_extra("train", "faiss")
    load_tensorflow()
    from shardline.training.audit import findings

    counts = {name: split.records for name, split in dataset.splits.items()}
    plan, features = embed.extract(job, dataset, counts, store)
    outcome = findings.audit(dataset, features.tables, plan.options.model, job["audit"])
    return Result(outcome.json, unescape(outcome.text), int(bool(outcome.failure)), outcome.failure)
