"""Settles what only this machine can: the facts for --model auto, and the default batch."""

import contextlib
import dataclasses
import json
from typing import TypedDict

from shardline import _engine
from shardline._base.console import say
from shardline._base.escapes import escape
from shardline.dataset import Dataset
from shardline.storage.folders import open_folder
from shardline.storage.outage import Outage
from shardline.training.backends.base import Devices
from shardline.training.json_object import JsonObject
from shardline.training.options import Job, Options
from shardline.training.sizes import as_flag

_DEVICE_BATCH = 32  # As in FitBatchSize, which does this for Vertex AI.
_NOISY_DEVICE_BATCH = 16


class _Choice(TypedDict):
    options: JsonObject
    reason: str


def decide(job: Job, dataset: Dataset | None, hardware: Devices) -> Job:
    """The job with a model. Every worker must call it, and gets the chief's choice.

    With no dataset to train on, it chooses the backbone that it would for photos.
    """
    if job.undecided is None:
        return job
    may_resume = dataset and hardware.is_chief and not job.runtime.restart
    resumed = {"output": escape(job.output)} if may_resume else {}
    choice = hardware.broadcast(_ask(job, dataset, hardware, given=job.undecided, **resumed))
    options = Options(**choice["options"])
    say(f"Chose {options.model} at {as_flag(options.size)} px, because {choice['reason']}")
    if options.keep_head:
        say(f"A head is fitted to its features, and then fine-tuned with --epochs {options.epochs}")
    if options.head_only and not job.undecided.get("head_only"):
        say("A head is fitted to its features. --epochs N would go on to fine-tune all of it")
    return dataclasses.replace(job, options=options)


def fit_batch(job: Job, hardware: Devices) -> Job:
    """Every worker must call it. A run keeps its batch size on any other hardware."""
    size, devices = job.options.batch_size, hardware.replicas
    if job.default_batch:
        begun = _begun_batch_size(job) if hardware.is_chief and not job.runtime.restart else 0
        fitted = max(-(-size // devices), _DEVICE_BATCH) * devices
        size = hardware.broadcast(max(begun, size) if begun else fitted)
    if devices > 1 and size < _NOISY_DEVICE_BATCH * devices and job.options.epochs:
        say(
            f"warning: each device gets {size / devices:g} images a step. Under "
            f"{_NOISY_DEVICE_BATCH}, it is poorly used and batch normalisation loses accuracy. "
            f"Try --batch-size {_DEVICE_BATCH * devices}"
        )
    return dataclasses.replace(job, options=dataclasses.replace(job.options, batch_size=size))


def _begun_batch_size(job: Job) -> int:
    output = open_folder(job.output, Outage(job.runtime.outage))
    if not output.has("options.json"):
        return 0
    with output.read("options.json") as path, contextlib.suppress(KeyError, TypeError, ValueError):
        return int(json.loads(path.read_bytes())["batch_size"])
    return 0


def _ask(job: Job, dataset: Dataset | None, hardware: Devices, **request: object) -> _Choice:
    request |= {
        "device": hardware.kind,
        "backend": hardware.backend,
        "images": dataset.steps("train", 1) if dataset else 0,
        "shorter_side": min(dataset.image_size) if dataset else 0,
    }
    choice: _Choice = json.loads(_engine.native().decide(json.dumps(request), job.runtime.outage))
    return choice
