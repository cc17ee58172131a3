"""`train`, as a Vertex AI replica runs it."""

import contextlib
import faulthandler
import functools
import os
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from shardline._base.console import duration, printable, pulse, say
from shardline._base.environment import environment
from shardline._base.errors import ShardlineError, UnavailableError, first_line
from shardline._base.escapes import unescape
from shardline._base.threads import meanwhile
from shardline._engine import Outcome
from shardline._jobs import train
from shardline._model import startup
from shardline._run_folder import RunFolder
from shardline._storage.folders import open_folder
from shardline._training.backends.cluster import cluster_from_environment
from shardline._vertex.plan import COMPLETE

_RELAY_SECONDS = 30.0
_STARTING_SECONDS = 60  # Allowed for what Vertex AI counts before the container runs.
_TIME_TO_REPORT = 300  # Seconds.
_RETRIED = " (Vertex AI retries a job after such a failure)"


def run(description: dict[str, Any]) -> Outcome:
    runtime = description["plan"]["runtime"]
    if runtime["tpu"] == "pod":  # It has no name until Vertex AI has made it.
        runtime["tpu"] = os.environ.get("TPU_NODE_NAME", "pod")
    description["started"] = (
        float(os.environ.get("SHARDLINE_STARTED") or time.time()) - _STARTING_SECONDS
    )
    output = unescape(description["plan"]["output"])
    report = functools.partial(_report, output)
    try:
        with (
            failing_when_stalled(description.get("stall_limit", 0), report),
            _relaying_progress(output),
            _with_staged_model(description.get("staged_model")),
        ):
            # A refused run is no failure of the job. The launcher tells of it.
            return train.run(description)._replace(failure="")
    except Exception as error:
        is_ours = isinstance(error, ShardlineError)
        cause = str(error) if is_ours else f"{type(error).__name__}: {first_line(error)}"
        report(cause + _RETRIED * isinstance(error, UnavailableError))
        raise


def _report(output: str, cause: str) -> None:
    """Vertex AI reports only the exit status.

    The first replica to fail knows the cause, unless the job went on after that failure.
    """
    with contextlib.suppress(ShardlineError):
        folder = RunFolder(output)
        earlier = folder.read_text("failure")
        if earlier is None or (earlier.endswith(_RETRIED) and not cause.endswith(_RETRIED)):
            folder.write_text("failure", printable(cause))


@contextlib.contextmanager
def failing_when_stalled(limit: float, report: Callable[[str], None]) -> Iterator[None]:
    """Ends the replica after `limit` seconds without progress, as its machines are paid for.

    0 is no limit. The engine and this job's other processes count too, so all touch one file.
    """
    if not limit:
        yield
        return
    watched = threading.get_ident()

    def watch(heartbeat: int, closed: threading.Event) -> None:
        touched, deadline = None, 0.0
        while True:
            if (latest := os.stat(heartbeat).st_mtime_ns) != touched or pulse.is_waiting:
                touched, deadline = latest, time.monotonic() + limit
            if time.monotonic() > deadline:
                break
            # If native code hangs with the GIL, this thread stops too. This timer needs none.
            faulthandler.dump_traceback_later(limit + _TIME_TO_REPORT, exit=True, file=2)
            if closed.wait(min(limit / 4, 30)):
                faulthandler.cancel_dump_traceback_later()
                return
        frame = traceback.extract_stack(sys._current_frames()[watched])[-1]
        cause = (
            f"it made no progress for {duration(limit)}, in {frame.name} ({frame.filename}:"
            f"{frame.lineno}). Its last words were: {pulse.message or 'none'}. If the work is only "
            "slow, raise --stall-limit"
        )
        try:
            say(f"error: {cause}")
            report(cause)
        finally:
            os._exit(1)

    with (
        tempfile.TemporaryFile() as file,
        environment(SHARDLINE_HEARTBEAT=f"/proc/{os.getpid()}/fd/{file.fileno()}"),
        meanwhile(functools.partial(watch, file.fileno()), joined=True),
    ):
        yield


def _relaying_progress(output: str) -> contextlib.AbstractContextManager[None]:
    """For whoever follows the job, and cannot see its stderr.

    It says nothing itself, since that would count as progress.
    """

    def relay(ended: threading.Event) -> None:
        folder, sent = RunFolder(output, outage=0), ""
        while not ended.wait(_RELAY_SECONDS):
            if (message := pulse.message) != sent:
                with contextlib.suppress(ShardlineError):
                    folder.write_text("progress", printable(message))
                    sent = message
        if sent:
            with contextlib.suppress(ShardlineError):
                folder.delete("progress")

    cluster = cluster_from_environment()
    is_chief = not cluster or cluster.is_chief
    return meanwhile(relay, joined=True) if is_chief else contextlib.nullcontext()


@contextlib.contextmanager
def _with_staged_model(location: str | None) -> Iterator[None]:
    """Makes Keras and KerasHub take the launcher's copy, so that no model hub is needed."""
    staged = open_folder(location) if location else None
    if not staged or COMPLETE not in (names := staged.names()):
        yield
        return
    with tempfile.TemporaryDirectory() as scratch:
        staged.copy_to(open_folder(scratch), names)
        with environment(KERAS_HOME=scratch, **{startup.STAGED: f"{scratch}/preset"}):
            yield
