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
from shardline._base.errors import missing_package
from shardline._base.escapes import unescape
from shardline._base.waiting import Detail
from shardline._dataflow import on_dataflow, running
from shardline._dataflow.logs import beam_log
from shardline._dataflow.options import pipeline_options
from shardline._dataflow.service import DataflowJob
from shardline._serving.prediction import shards
from shardline._serving.prediction.predictor import Predictor, Settings
from shardline._storage.folders import Folder, open_folder
from shardline.beam._worker import forwarded_environment

_WORKERS_NEED = ("tensorflow", "keras", "numpy")

_one_at_a_time = threading.Lock()  # A shard keeps every core of its process busy.
_predictor_of_this_process = functools.lru_cache(maxsize=1)(Predictor)


class Launcher:
    """Making one does every check, and waits for a job that an earlier command left running."""

    def __init__(self, request: dict[str, Any], out: Folder, reads: list[str]) -> None:
        self._request, self._out = request, out
        places = {"dataset": str(out), "source": "", "validation": "", "test": "", "dry_run": False}
        self._options = pipeline_options(request, places, "predict")
        self._launch = None
        if request["runner"] == "dataflow":
            self._launch = on_dataflow.Launch(self._options, request, str(out))
            if active := self._launch.running():
                _join(active, str)
            self._launch.check([unescape(path) for path in reads])

    def run(self, settings: Settings, left: list[shards.Shard]) -> None:
        watched = open_folder(str(self._out), outage=0)

        def progress() -> tuple[int, int]:
            return len(left) - len(shards.unfinished(watched, left)), len(left)

        with beam_log() as log, tempfile.TemporaryDirectory(prefix="shardline-") as scratch:
            pipeline = running.new_pipeline(self._options)
            if running.ship_if_needed(pipeline.options, self._request):
                _require_packages(pipeline.options.view_as(SetupOptions), Path(scratch))
            # The graph names no image, so its size does not depend on how many paths were given.
            write = functools.partial(
                _write_shard, settings, str(self._out), forwarded_environment()
            )
            _ = pipeline | "Shards" >> beam.Create(map(list, left)) | "Predict" >> beam.Map(write)
            if not self._launch:
                wait = functools.partial(running.run_to_end, pipeline, log, "Predicting")
            elif isinstance(started := self._launch.submit(pipeline), DataflowJob):
                return _join(started, progress)
            else:
                job = on_dataflow.describe_job(pipeline, started)
                wait = functools.partial(on_dataflow.await_result, started, job)
            try:
                return wait(progress)
            except Exception as error:  # Each runner has its own, with the worker's in its text.
                raise running.explain(error, log) from error


def _join(job: DataflowJob, progress: Detail) -> None:
    say(f"Dataflow is already on it: {job.console}")
    on_dataflow.join(job, progress)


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
    settings: Settings, out: str, environment: tuple[tuple[str, str], ...], fields: list[str]
) -> None:
    os.environ.update(environment)
    with _one_at_a_time:
        folder, shard = open_folder(out), shards.Shard(*fields)
        if not folder.has(shard.file):  # A retried bundle may have got this far before.
            shards.write(folder, shard, _predictor_of_this_process(settings))
