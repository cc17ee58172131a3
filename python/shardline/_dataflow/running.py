"""Runs a pipeline for `pack` or `predict`, and explains its failure."""

import contextlib
import os
import queue
import re
import signal
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, PortableOptions

from shardline._base.console import say
from shardline._base.errors import ShardlineError, UsageError, last_line
from shardline._base.escapes import unescape
from shardline._base.threads import on_a_thread
from shardline._base.waiting import Detail, waiting
from shardline._dataflow.logs import first_cause, stderr_to
from shardline._dataflow.service import with_remedy
from shardline.beam._wheel import ship

_RESUME = "Finished shards are kept: run the same command to resume"


def new_pipeline(options: PipelineOptions) -> beam.Pipeline:
    try:
        return beam.Pipeline(options=options)
    except ValueError as error:
        raise UsageError(" ".join(str(error).split())) from error


def ship_if_needed(options: PipelineOptions, request: dict[str, Any]) -> str | None:
    """Returns the wheel's name."""
    given = unescape(request["wheel"])
    portable = options.view_as(PortableOptions)
    default_environment = "DOCKER" if portable.job_endpoint else None
    in_containers = (portable.environment_type or default_environment) == "DOCKER"
    if given == "none" or not (given or in_containers or request["runner"] == "dataflow"):
        return None
    return ship(options, given or None).name


def run_to_end(pipeline: beam.Pipeline, log: Path, work: str, detail: Detail) -> None:
    """On any runner but Dataflow."""
    runner = type(pipeline.runner).__name__
    say(f"{work} on Beam's {runner}")
    with waiting(work, detail), stderr_to(log):
        if runner == "FnApiRunner":
            _run_watched(pipeline.run)
        else:
            pipeline.run().wait_until_finish()


def explain(crash: Exception, log: Path) -> ShardlineError:
    ours = re.findall(r"(?:Retryable|Shardline)Error: (.+)", f"{type(crash).__name__}: {crash}")
    if ours:
        return ShardlineError(f"{ours[-1].partition(' [while running')[0]}. {_RESUME}")
    cause = with_remedy(first_cause(log) or last_line(crash))
    return ShardlineError(f"the pipeline failed: {cause}. See {log}. {_RESUME}")


def _run_watched(run: Callable[[], object]) -> None:
    """If a worker dies, which FnApiRunner would wait on for ever, or on Ctrl-C, stops them all."""
    ended: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def on_thread_failure(failure: threading.ExceptHookArgs) -> None:
        usual_hook(failure)
        if failure.thread and failure.thread.name == "run_worker":  # It waits on the process.
            ended.put(ChildProcessError("a worker process died, perhaps for lack of memory"))

    usual_hook, threading.excepthook = threading.excepthook, on_thread_failure
    # Beam's threads inherit `daemon`, so those that are stuck do not hold up the exit.
    on_a_thread(run).add_done_callback(lambda result: ended.put(result.exception()))
    try:
        if error := ended.get():
            raise error
    except (ChildProcessError, KeyboardInterrupt):
        _kill_descendants(os.getpid())
        raise
    finally:
        threading.excepthook = usual_hook


def _kill_descendants(parent: int) -> None:
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if b"\nPPid:\t%d\n" % parent in status.read_bytes():
                _kill_descendants(int(status.parent.name))
                os.kill(int(status.parent.name), signal.SIGKILL)
