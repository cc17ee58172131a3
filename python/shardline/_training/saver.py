"""Decides when a checkpoint is written, and writes it beside training."""

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from shardline._base.errors import ShardlineError
from shardline._base.threads import meanwhile, on_a_thread
from shardline._training.checkpoints import Checkpoint, Checkpoints

# JAX ends a process 100 seconds after it has lost a host, and it cannot save then.
STALL_SECONDS = 30.0
_COPYING_SHARE = 0.01  # Of the time.


class Saver:
    """Between checkpoints it keeps a recent state in memory, for a stop in the middle of a step."""

    def __init__(
        self,
        checkpoints: Checkpoints | None,
        capture: Callable[[], Checkpoint],
        every: float,
        before_writing: Callable[[], None],
    ) -> None:
        """Without `checkpoints`, as on workers other than the chief, it does nothing."""
        self.saved_step: int | None = None  # Of the last checkpoint that this has written.
        self._checkpoints = checkpoints
        self._capture = capture
        self._every = every
        self._before_writing = before_writing
        self._saved_at = self._advanced_at = time.monotonic()
        self._next_copy_at = 0.0
        self._copy: Checkpoint | None = None
        self.written: Checkpoint | None = None
        self._writing = threading.Lock()
        self._background: Future[None] | None = None

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._every

    def advance(self) -> None:
        """Call it between steps. It raises what went wrong in the background."""
        self._advanced_at = time.monotonic()
        if self._background and self._background.done():
            background, self._background = self._background, None
            background.result()
        if not self._every:
            self.save()
        elif self.due and self._checkpoints and not self._background:
            self._copy, self._saved_at = self._capture(), time.monotonic()
            self._background = on_a_thread(self.save_copy)
        elif self._checkpoints and (now := time.monotonic()) >= self._next_copy_at:
            self._copy = self._capture()
            self._next_copy_at = now + (time.monotonic() - now) / _COPYING_SHARE

    def save(self) -> None:
        """Returns once the present state is stored."""
        if self._checkpoints:
            self._copy = self._capture()
            self.save_copy()
        self._saved_at = time.monotonic()

    def save_copy(self) -> None:
        """Any thread may call this."""
        with self._writing:
            copy = self._copy
            if self._checkpoints and copy and copy is not self.written:
                self._before_writing()
                self._checkpoints.save(copy)
                self.written, self.saved_step = copy, int(copy.state["step"])

    def saving_when_stalled(self) -> contextlib.AbstractContextManager[None]:
        """A host that hangs or is lost may leave this one in an exchange until it is killed."""

        def watch(ended: threading.Event) -> None:
            while not ended.wait(STALL_SECONDS / 4):
                if time.monotonic() - self._advanced_at > STALL_SECONDS:
                    with contextlib.suppress(ShardlineError):
                        self.save_copy()

        return meanwhile(watch)
