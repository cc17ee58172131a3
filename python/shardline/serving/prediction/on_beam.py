"""`predict --runner beam|dataflow`: a task for each shard of answers."""

import functools
import importlib.metadata
import os
import tempfile
import threading
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import SetupOptions

from shardline._base.console import say
from shardline._base.escapes import unescape
from shardline._base.waiting import Countdown
from shardline.beam import on_dataflow, running
from shardline.beam.logs import beam_log
from shardline.beam.options import pipeline_options
from shardline.beam.worker import forwarded_environment
from shardline.cloud.dataflow import DataflowJob
from shardline.errors import missing_package
from shardline.serving.prediction import shards
from shardline.serving.prediction.predictor import Predictor, Settings
from shardline.storage.folders import Folder, open_folder
from shardline.storage.outage import Outage

_WORKERS_NEED = ("tensorflow", "keras", "numpy", "google-cloud-storage")

_one_at_a_time = threading.Lock()  # A shard keeps every core of its process busy.
_predictor_of_this_process = functools.lru_cache(maxsize=1)(Predictor)


def run(
    request: dict[str, Any], settings: Settings, out: Folder, plan: shards.Plan, left: list[int]
) -> None:
    countdown, watched = Countdown("shards"), open_folder(str(out), Outage(0))

    def progress() -> str:
        return countdown.at(plan.shards - len(shards.unfinished(watched, plan)), plan.shards)

    def join(job: DataflowJob) -> None:
        say(f"Dataflow is already on it: {job.console}")
        on_dataflow.join(job, progress)

    places = {"dataset": str(out), "source": "", "validation": "", "test": "", "dry_run": False}
    with beam_log() as log, tempfile.TemporaryDirectory(prefix="shardline-") as scratch:
        options, launch = pipeline_options(request, places, "predict"), None
        if request["runner"] == "dataflow":
            launch = on_dataflow.Launch(options, request, str(out))
            if active := launch.running():
                return join(active)
            launch.check([unescape(path) for path in (settings.output, *plan.request.places)])
        pipeline = running.new_pipeline(options)
        if running.ship_if_needed(pipeline.options, request):
            _require_packages(pipeline.options.view_as(SetupOptions), Path(scratch))
        write = functools.partial(_write_shard, settings, str(out), plan, forwarded_environment())
        _ = pipeline | "Shards" >> beam.Create(left) | "Predict" >> beam.Map(write)
        if not launch:
            wait = functools.partial(running.run_to_end, pipeline, log, "Predicting")
        elif isinstance(started := launch.submit(pipeline), DataflowJob):
            return join(started)
        else:
            job = on_dataflow.describe_job(pipeline, started)
            wait = functools.partial(on_dataflow.await_result, started, job)
        try:
            return wait(progress)
        except Exception as error:  # Each runner has its own, and puts the worker's in its text.
            raise running.explain(error, log) from error


def _require_packages(setup: SetupOptions, scratch: Path) -> None:
    """The workers get this machine's versions, unless the user has named others."""
    if setup.requirements_file:
        return
    try:
        pins = [f"{name}=={importlib.metadata.version(name)}\n" for name in _WORKERS_NEED]
    except importlib.metadata.PackageNotFoundError as error:
        raise missing_package(error, "train") from error
    file = scratch / "requirements.txt"
    file.write_text("".join(pins))
    setup.requirements_file, setup.requirements_cache = str(file), "skip"


def _write_shard(
    settings: Settings,
    out: str,
    plan: shards.Plan,
    environment: tuple[tuple[str, str], ...],
    shard: int,
) -> None:
    os.environ.update(environment)
    with _one_at_a_time:
        folder = open_folder(out).shared()
        if not folder.has(plan.file(shard)):  # A retried bundle may have got this far before.
            shards.write(folder, plan, shard, _predictor_of_this_process(settings))
