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
from shardline.beam import launch, on_dataflow
from shardline.beam.logs import beam_log
from shardline.beam.options import pipeline_options
from shardline.beam.worker import forwarded_environment
from shardline.cloud.dataflow import DataflowJob
from shardline.serving.prediction import shards
from shardline.serving.prediction.predictor import Predictor, Settings
from shardline.training.storage.folders import Folder, open_folder

_WORKERS_NEED = ("tensorflow", "keras", "google-cloud-storage")

_one_at_a_time = threading.Lock()  # A shard keeps every core of its process busy.
_predictor_of_this_process = functools.lru_cache(maxsize=1)(Predictor)


def run(
    request: dict[str, Any], settings: Settings, out: Folder, plan: shards.Plan, left: list[int]
) -> None:
    places = {"dataset": str(out), "source": "", "validation": "", "test": "", "dry_run": False}
    with beam_log() as log, tempfile.TemporaryDirectory(prefix="shardline-") as scratch:
        options, once = pipeline_options(request, places, "predict"), None
        if request["runner"] == "dataflow":
            once = on_dataflow.Launch(options, request, str(out))
            if running := once.running():
                return _join(running)
            once.check([unescape(path) for path in (settings.output, *plan.request.places)])
        pipeline = launch.new_pipeline(options)
        setup = pipeline.options.view_as(SetupOptions)
        if launch.ship_if_needed(pipeline.options, request) and not setup.requirements_file:
            pins = Path(scratch, "requirements.txt")
            pins.write_text(
                "".join(f"{name}=={importlib.metadata.version(name)}\n" for name in _WORKERS_NEED)
            )
            setup.requirements_file, setup.requirements_cache = str(pins), "skip"
        write = functools.partial(_write_shard, settings, str(out), plan, forwarded_environment())
        _ = pipeline | "Shards" >> beam.Create(left) | "Predict" >> beam.Map(write)
        if not once:
            wait = functools.partial(launch.run_to_end, pipeline, log, "Predicting")
        else:
            started = launch.submit_once(pipeline, once)
            if isinstance(started, DataflowJob):
                return _join(started)
            job = launch.describe_job(pipeline, started)
            say(f"Dataflow is running {job['name']}: {job.get('console')}")
            say("Ctrl-C stops waiting, and leaves the job running.")
            wait = started.wait_until_finish
        try:
            wait()
        except Exception as error:  # Each runner has its own, and puts the worker's in its text.
            raise launch.explain(error, log) from error
    return None


def _join(job: DataflowJob) -> None:
    say(f"Dataflow is already on it: {job.console}")
    on_dataflow.join(job)


def _write_shard(
    settings: Settings,
    out: str,
    plan: shards.Plan,
    environment: tuple[tuple[str, str], ...],
    shard: int,
) -> None:
    os.environ.update(environment)
    with _one_at_a_time:
        folder = open_folder(out, shared=True)
        if not folder.has(plan.file(shard)):  # A retried bundle may have got this far before.
            shards.write(folder, plan, shard, _predictor_of_this_process(settings))
