"""`shardline audit --deep`."""

from shardline._base.errors import import_extra
from shardline._base.escapes import unescape
from shardline._base.types import JsonObject
from shardline._engine import Outcome
from shardline._jobs import embed


def run(job: JsonObject) -> Outcome:
    dataset, store = embed.dataset_and_folder(job)
    import_extra("train", "faiss")
    from shardline._training.audit import findings

    counts = {name: split.records for name, split in dataset.splits.items()}
    plan, features = embed.extract(job, dataset, counts, store)
    outcome = findings.audit(dataset, features.tables, plan.options.model, job["audit"])
    return outcome._replace(text=unescape(outcome.text))
