"""`shardline train`."""

import contextlib
import os
import signal
from collections.abc import Iterator
from typing import Any

import shardline
from shardline._console import printable, say
from shardline._json import escape
from shardline.dataset import Dataset
from shardline.errors import ShardlineError, UnavailableError, UsageError
from shardline.job import Result
from shardline.training.cluster import cluster_from_environment
from shardline.training.folders import open_folder
from shardline.training.interrupts import Interrupts, StoppedError
from shardline.training.lock import lock_output
from shardline.training.metrics import summary_table
from shardline.training.options import Job
from shardline.training.outage import Outage
from shardline.training.startup import load_tensorflow

# Vertex AI retries a job that ends with this status, and gives up on one that ends with 1.
_RETRY_STATUS = 128 + signal.SIGABRT


def run(description: dict[str, Any]) -> Result:
    job = Job.from_description(description)
    standalone = description.get("standalone", False)
    if standalone and job.runtime.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # TensorFlow would take the GPUs' memory anyway.
    with _as_program() if standalone else _as_library(), Interrupts(standalone) as interrupts:
        result = _train(job, interrupts)
    if "pack" in description:
        result["pack"] = description["pack"]
    output = printable(job.output)
    text = (
        f"{summary_table(result['metrics'])}\nModel: {output}/model\nReport: {output}/report.html\n"
    )
    return Result(result, text)


@contextlib.contextmanager
def _as_program() -> Iterator[None]:
    try:
        yield
    except StoppedError as stop:
        say(str(stop))
        raise SystemExit(128 + (stop.number or signal.SIGTERM)) from None
    except UnavailableError as error:
        error.exit_status = _RETRY_STATUS
        raise


@contextlib.contextmanager
def _as_library() -> Iterator[None]:
    try:
        yield
    except StoppedError as stop:
        say(str(stop))
        if stop.number:
            signal.raise_signal(stop.number)  # It was the caller's, and we only held it back.
        raise


def _train(job: Job, interrupts: Interrupts) -> dict[str, Any]:
    if job.runtime.tpu:
        load_tensorflow(job.runtime.tpu)  # Without the native module, opening a dataset needs it.
    dataset = shardline.open(job.dataset, outage=job.runtime.outage)
    check_job(job, dataset)

    outage = Outage(job.runtime.outage)
    with contextlib.ExitStack() as stack:
        # A chief locks once its workers have joined: they would never hear of an earlier refusal.
        lock = None
        if not cluster_from_environment():
            lock = stack.enter_context(lock_output(open_folder(job.output, outage)))
        load_tensorflow(job.runtime.tpu)
        from shardline.training import choice, failures, hardware, presets, session

        with failures.explained(job.dataset):
            devices = hardware.detect(job.runtime)
            try:
                if devices.is_chief and not lock:
                    lock = stack.enter_context(lock_output(open_folder(job.output, outage)))
                job = choice.decide(job, dataset, devices)
                try:
                    begun = session.Session(job, dataset, devices, outage, lock)
                except presets.NoWeightsError as error:
                    job = choice.fall_back(job, dataset, devices, error)
                    begun = session.Session(job, dataset, devices, outage, lock)
                return begun.run(interrupts)
            except StoppedError:
                raise
            except BaseException:
                devices.leave_cluster()
                raise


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
    if job.options.sample != "none" and job.options.class_weights != "none":
        raise UsageError(
            "--sample and --class-weights would both favour the rare classes, which then count "
            "twice over. Use one of them"
        )
    unsuited = "balanced_accuracy" if dataset.multi_label else "map"
    if job.options.select_by == unsuited:
        raise UsageError(
            f"{job.dataset} has {'several labels' if dataset.multi_label else 'one label'} an "
            f"image, so it has no {unsuited}. Choose another --select-by"
        )
    if job.options.patience and "validation" not in dataset.splits:
        raise UsageError(f"--patience needs a validation split, and {job.dataset} has none")
