"""FnApiRunner waits for ever on a worker process that has died. This ends the wait."""

import contextlib
import os
import queue
import signal
import threading
from collections.abc import Callable
from pathlib import Path


def run_watched(run: Callable[[], object]) -> None:
    """Calls `run`. If a worker process dies meanwhile, or on Ctrl-C, stops them all and raises."""
    ended: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def on_thread_failure(failure: threading.ExceptHookArgs) -> None:
        usual_hook(failure)
        if failure.thread and failure.thread.name == "run_worker":  # It waits on the process.
            ended.put(ChildProcessError("a worker process died, perhaps for lack of memory"))

    def run_to_end() -> None:
        try:
            run()
        except BaseException as error:
            ended.put(error)
        else:
            ended.put(None)

    usual_hook, threading.excepthook = threading.excepthook, on_thread_failure
    # Beam's threads inherit `daemon`, so those that are stuck do not hold up the exit.
    threading.Thread(target=run_to_end, daemon=True).start()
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
