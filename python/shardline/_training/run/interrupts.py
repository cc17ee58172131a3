"""Turns a signal into a request to stop, which the loop answers by saving."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator

from shardline._base.console import reader_has_left, say
from shardline._base.errors import ShardlineError

STOPPED = "Stopped. The same command resumes"
# Vertex AI retries a job that ends with this status, and gives up on one that ends with 1.
RETRY_STATUS = 128 + signal.SIGABRT

# How long the main thread has to end its step and stop by itself. A Spot VM gives 30 seconds.
_GRACE_SECONDS = {signal.SIGINT: 0.5, signal.SIGTERM: 10, signal.SIGHUP: 10}
_WAKE_UP = 0  # No signal has this number.


class StoppedError(ShardlineError):
    """The run was asked to stop, and has saved."""

    def __init__(self, number: int, message: str) -> None:
        super().__init__(message)
        self.number = number  # The signal that this process got; 0 if another worker got one.


class Interrupts:
    """In the `standalone` program, a thread ends the process if the main one is slow to stop.

    Python runs no handler while TensorFlow compiles, steps or waits for input. Inside someone
    else's program nothing ends the process, and handlers are ours only while the loop runs.
    """

    def __init__(self, standalone: bool = True) -> None:
        self._standalone = standalone
        self._received = 0
        self._on_abort: Callable[[], None] = lambda: say(STOPPED)
        self._ending = threading.Lock()
        self._closed = threading.Event()
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> "Interrupts":
        if self._standalone and _on_main_thread():
            self._cleanup.enter_context(self._watching())
            self._cleanup.enter_context(self._catching(signal.SIGINT))
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def requested(self) -> int:
        """The signal that asks us to stop, or 0. A closed pipe counts as SIGPIPE."""
        return self._received or (signal.SIGPIPE if self._standalone and reader_has_left() else 0)

    @contextlib.contextmanager
    def deferred(self, on_abort: Callable[[], None]) -> Iterator[None]:
        """Signals only set `requested`. If that goes unanswered, a thread calls `on_abort`."""
        self._on_abort = on_abort
        with contextlib.ExitStack() as stack:
            if _on_main_thread():
                for number in _GRACE_SECONDS:
                    stack.enter_context(self._catching(number))
            yield

    def take_over(self) -> None:
        """The caller will end the run. Never returns if it is being ended already."""
        self._ending.acquire()

    @contextlib.contextmanager
    def _catching(self, number: int) -> Iterator[None]:
        def note(*_: object) -> None:
            self._received = number
            if number == signal.SIGINT:  # A second Ctrl-C does not wait for a save.
                signal.signal(number, signal.SIG_DFL if self._standalone else before)

        before = signal.getsignal(number)
        # None is a handler that Python did not install, and so cannot put back.
        if before is None or (before == signal.SIG_IGN and number == signal.SIGHUP):  # nohup
            yield
            return
        signal.signal(number, note)
        try:
            yield
        finally:
            signal.signal(number, before)

    @contextlib.contextmanager
    def _watching(self) -> Iterator[None]:
        stderr = os.dup(2)  # It leads nowhere while TensorFlow loads.
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        before = signal.set_wakeup_fd(writer)
        watcher = threading.Thread(target=self._watch, args=(reader, stderr), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            signal.set_wakeup_fd(before)
            self._closed.set()
            os.write(writer, bytes([_WAKE_UP]))
            watcher.join()
            for descriptor in (stderr, reader, writer):
                os.close(descriptor)

    def _watch(self, reader: int, stderr: int) -> None:
        while (number := os.read(reader, 1)[0]) not in (*_GRACE_SECONDS, _WAKE_UP):
            pass
        if number == _WAKE_UP or self._closed.wait(_GRACE_SECONDS[signal.Signals(number)]):
            return
        if not self._ending.acquire(blocking=False):
            return
        sys.setswitchinterval(1e-5)  # A main thread that is tracing would keep the GIL from us.
        os.dup2(stderr, 2)
        try:
            self._on_abort()
        except ShardlineError as error:
            say(f"error: {error}")
        finally:
            os._exit(exit_status(number))


def exit_status(number: int) -> int:
    """After that signal. Vertex AI may take SIGTERM's own for a fault of ours, and not retry."""
    is_preempted = number == signal.SIGTERM and "CLOUD_ML_PROJECT_ID" in os.environ
    return RETRY_STATUS if is_preempted else 128 + number


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
