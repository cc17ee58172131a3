"""Ends a replica that has stopped making progress, since its machines are paid for all the same."""

import contextlib
import faulthandler
import os
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator

from shardline._base.console import duration, pulse, say
from shardline._base.environment import environment

_TIME_TO_REPORT = 300  # Seconds.


@contextlib.contextmanager
def failing_when_stalled(limit: float, report: Callable[[str], None]) -> Iterator[None]:
    """After `limit` seconds without progress, or never if that is 0.

    The engine and this job's other processes report progress too, so all of them touch one file.
    """
    if not limit:
        yield
        return
    watched, closed = threading.get_ident(), threading.Event()

    def watch(heartbeat: int) -> None:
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
    ):
        watcher = threading.Thread(target=watch, args=[file.fileno()], daemon=True)
        watcher.start()
        try:
            yield
        finally:
            closed.set()
            watcher.join()
