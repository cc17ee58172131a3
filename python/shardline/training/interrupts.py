"""Makes Ctrl-C prompt. Python runs no handler while TensorFlow compiles or takes a step."""

import os
import signal
import sys
import threading
from collections.abc import Callable

from shardline.errors import ShardlineError
from shardline.training.console import say

STOPPED = "Stopped. The same command resumes"

_GRACE_SECONDS = 0.5  # For the main thread to end its step and stop by itself.
_WAKE_UP = b"\0"  # No signal has this number.


class Interrupts:
    """While this is open, Ctrl-C ends the process, from another thread if need be."""

    def __init__(self) -> None:
        self.pressed = False
        # Saves what it can and says where that leaves the run, whatever the main thread is doing.
        self.last_words: Callable[[], None] = lambda: say(STOPPED)
        self._ending = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> "Interrupts":
        self._stderr = os.dup(2)  # It leads nowhere while TensorFlow loads.
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        self._wakeup_before = signal.set_wakeup_fd(self._writer)
        self._handler_before = signal.signal(signal.SIGINT, lambda *_: self._note())
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        signal.set_wakeup_fd(self._wakeup_before)
        signal.signal(signal.SIGINT, self._handler_before or signal.SIG_DFL)
        self._closed.set()
        os.write(self._writer, _WAKE_UP)
        self._watcher.join()
        for descriptor in (self._stderr, self._reader, self._writer):
            os.close(descriptor)

    def take_over(self) -> None:
        """The caller will end the run. Never returns if it is being ended already."""
        self._ending.acquire()

    def _note(self) -> None:
        self.pressed = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C does not wait for a save.

    def _watch(self) -> None:
        while os.read(self._reader, 1)[0] not in (signal.SIGINT, *_WAKE_UP):
            pass
        if self._closed.wait(_GRACE_SECONDS) or not self._ending.acquire(blocking=False):
            return
        sys.setswitchinterval(1e-5)  # A main thread that is tracing would keep the GIL from us.
        os.dup2(self._stderr, 2)
        try:
            self.last_words()
        except ShardlineError as error:
            say(f"error: {error}")
        finally:
            os._exit(128 + signal.SIGINT)
