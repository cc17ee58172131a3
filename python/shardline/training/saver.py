"""Decides when a checkpoint is written."""

import threading
import time
from collections.abc import Callable

from shardline.training.checkpoints import Checkpoint, Checkpoints

_COPYING_SHARE = 0.01  # Of the time.


class Saver:
    """Between checkpoints it keeps a recent state in memory, for a stop in the middle of a step."""

    def __init__(
        self,
        checkpoints: Checkpoints | None,
        capture: Callable[[], Checkpoint],
        every: float,
        before_writing: Callable[[], None] = lambda: None,
    ) -> None:
        """Without `checkpoints`, as on workers other than the chief, it does nothing."""
        self.saved_step: int | None = None  # Of the last checkpoint that this has written.
        self._checkpoints = checkpoints
        self._capture = capture
        self._every = every
        self._before_writing = before_writing
        self._saved_at = time.monotonic()
        self._next_copy_at = 0.0
        self._copy: Checkpoint | None = None
        self._writing = threading.Lock()

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._every

    def refresh_copy(self) -> None:
        now = time.monotonic()
        if self._checkpoints and now >= self._next_copy_at:
            self._copy = self._capture()
            self._next_copy_at = now + (time.monotonic() - now) / _COPYING_SHARE

    def save(self) -> None:
        if self._checkpoints:
            self._copy = self._capture()
            self.save_copy()
        self._saved_at = time.monotonic()

    def save_copy(self) -> None:
        """Any thread may call this."""
        with self._writing:
            copy, self._copy = self._copy, None
            if self._checkpoints and copy:
                self._before_writing()
                self._checkpoints.save(copy)
                self.saved_step = int(copy.state["step"])
