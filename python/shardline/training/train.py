"""`shardline train`."""

from typing import Any

import shardline
from shardline._json import escape
from shardline.dataset import Dataset
from shardline.errors import ShardlineError, UsageError
from shardline.job import Result
from shardline.training.console import printable
from shardline.training.interrupts import Interrupts
from shardline.training.metrics import summary_table
from shardline.training.options import Job
from shardline.training.startup import load_tensorflow


def run(description: dict[str, Any]) -> Result:
    job = Job.from_description(description)
    with Interrupts() as interrupts:
        result = _train(job, interrupts)
    if "pack" in description:
        result["pack"] = description["pack"]
    output = printable(job.output)
    text = (
        f"{summary_table(result['metrics'])}\nModel: {output}/model\nReport: {output}/report.html\n"
    )
    return Result(result, text)


def _train(job: Job, interrupts: Interrupts) -> dict[str, Any]:
    if job.runtime.tpu:
        load_tensorflow(job.runtime.tpu)  # Without the native module, opening a dataset needs it.
    dataset = shardline.open(job.dataset)
    check_job(job, dataset)

    load_tensorflow(job.runtime.tpu)
    from shardline.training import failures, hardware, session

    with failures.explained(job.dataset):
        return session.Session(job, dataset, hardware.detect(job.runtime)).run(interrupts)


def check_job(job: Job, dataset: Dataset) -> None:
    """Refuses what can be seen to be wrong without TensorFlow."""
    if job.output == job.dataset:
        raise UsageError(
            f"OUTPUT is the dataset itself, {job.dataset}. Give it a folder of its own"
        )
    if job.options.weights == escape(job.output):
        raise UsageError("--weights names OUTPUT, which this run would replace. Use a new OUTPUT")
    if len(dataset.classes) < 2 and not dataset.multi_label:
        raise ShardlineError(
            f"{job.dataset} has one class, so there is nothing to tell apart. "
            "Pack a source with a folder or label for each class"
        )
    if job.options.patience and "validation" not in dataset.splits:
        raise UsageError(f"--patience needs a validation split, and {job.dataset} has none")
