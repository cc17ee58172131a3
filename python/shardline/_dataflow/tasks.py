"""Runs `Tasks` on Beam or Dataflow."""

import functools
import importlib.metadata
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import SetupOptions

from shardline._base.console import say
from shardline._base.errors import ShardlineError, missing_package
from shardline._base.escapes import unescape
from shardline._base.tasks import Tasks
from shardline._base.waiting import Detail
from shardline._dataflow import on_dataflow, running
from shardline._dataflow.logs import beam_log
from shardline._dataflow.options import pipeline_options
from shardline._dataflow.service import DataflowJob
from shardline.beam._worker import forwarded_environment


class Launcher:
    """Making one does every check, and waits for a job that an earlier command left running."""

    def __init__(self, request: dict[str, Any], work: str, out: str, reads: list[str]) -> None:
        """`request` is a job description's "beam". `work` and `out` name the job."""
        self._request, self._out = request, out
        places = {"dataset": out, "source": "", "validation": "", "test": "", "dry_run": False}
        self._make_options = functools.partial(pipeline_options, pack=places, work=work)
        self._spent = 0.0  # Seconds. Its jobs share one limit.
        self._launch = None
        if request["runner"] == "dataflow":
            self._launch = on_dataflow.Launch(self._make_options(request), request, out)
            if active := self._launch.running():
                _join(active, str)
            self._launch.check([unescape(path) for path in reads])

    def run(self, tasks: Tasks) -> None:
        started = time.monotonic()
        self._run(tasks)
        self._spent += time.monotonic() - started
        if left := tasks.left():
            raise ShardlineError(
                f"the pipeline ended, but the results of {left:,} of its tasks are not in "
                f"{self._out}. If the workers are on other machines, give a folder that they share "
                "with this one"
            )

    def _run(self, tasks: Tasks) -> None:
        def progress() -> tuple[int, int]:
            return len(tasks.items) - tasks.left(), len(tasks.items)

        with beam_log() as log, tempfile.TemporaryDirectory(prefix="shardline-") as scratch:
            limit = {"time_limit": max(self._request.get("time_limit", 0) - self._spent, 1)}
            pipeline = running.new_pipeline(self._make_options(self._request | limit))
            if running.ship_if_needed(pipeline.options, self._request):
                _require(tasks.packages, pipeline.options.view_as(SetupOptions), Path(scratch))
            work = functools.partial(_do, tasks.work, forwarded_environment())
            _ = pipeline | "Tasks" >> beam.Create(tasks.items) | tasks.title >> beam.Map(work)
            if not self._launch:
                wait = functools.partial(running.run_to_end, pipeline, log, tasks.title)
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


def _require(packages: Sequence[str], setup: SetupOptions, scratch: Path) -> None:
    """The workers get this machine's versions, unless the user has named others."""
    if setup.requirements_file:
        return
    try:
        pins = [f"{name}=={importlib.metadata.version(name)}\n" for name in packages]
    except importlib.metadata.PackageNotFoundError as error:
        raise missing_package(error, "train") from error
    file = scratch / "requirements.txt"
    file.write_text("".join(pins))
    setup.requirements_file, setup.requirements_cache = str(file), "skip"


def _do(work: Callable[[Any], None], environment: tuple[tuple[str, str], ...], item: Any) -> None:
    os.environ.update(environment)
    work(item)
