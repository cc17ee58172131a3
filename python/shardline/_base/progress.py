"""Shows how far a long step is and how long is left, on a terminal and in a log."""

import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from shardline._base.console import clear_progress, duration, pulse, refresh_seconds, show

_T = TypeVar("_T")

THREAD = "shardline-progress"

_QUIET_SECONDS = 2  # A shorter step says nothing.

_under_way: list["Progress"] = []  # The outermost first.


class Progress:
    """A step, for the length of a `with` block. Do not yield inside one: it might never end.

    A thread shows it, so a step that cannot be counted, or has not got going, shows its time so
    far. Steps may nest. The outermost that knows its time left is shown, or else the innermost.
    """

    def __init__(self, work: str, total: float = 0, unit: str = "") -> None:
        """With a `unit`, the speed is shown too, and leaves out the first piece of work.

        That one waits for a model to compile, or for a connection.
        """
        self.total = total  # It may be corrected on the way.
        self.done = 0.0
        self.speed = 0.0  # A second. 0 until it is known.
        self.note = ""  # What is known of a step that is not counted.
        self._work, self._unit = work, unit
        self._started = time.monotonic()
        self._timed_from = None if unit else (self.done, self._started)
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep_showing, name=THREAD, daemon=True)

    def __enter__(self) -> "Progress":
        pulse.time, pulse.message = time.monotonic(), self._work
        self._thread.start()
        _under_way.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _under_way.remove(self)
        self._ended.set()
        self._thread.join()

    def __str__(self) -> str:
        if not self._knows_time_left():
            line = f"{self._work}: {duration(time.monotonic() - self._started)} so far"
            note = self.note or (self._unit and self.done and f"{self.done:,.0f} {self._unit}")
            return f"{line}; {note}" if note else line
        speed = f"{self.speed:,.0f} {self._unit}/s; " if self._unit else ""
        left = duration((self.total - self.done) / self.speed)
        return f"{self._work}, {self.done / self.total:.0%}: {speed}{left} left"

    def advance(self, count: float = 1) -> None:
        pulse.time = now = time.monotonic()
        self.done += count
        done, since = self._timed_from = self._timed_from or (self.done, now)
        if now > since:
            self.speed = (self.done - done) / (now - since)

    def counting(self, items: Iterable[_T]) -> Iterator[_T]:
        """Advances by one as each is finished with."""
        for item in items:
            yield item
            self.advance()

    def _knows_time_left(self) -> bool:
        return self.speed > 0 and self.done < self.total

    def _keep_showing(self) -> None:
        pause: float = _QUIET_SECONDS
        shown = False
        while not self._ended.wait(pause):
            steps = list(_under_way)
            if self in ([step for step in steps if step._knows_time_left()][:1] or steps[-1:]):
                show(str(self), passing=True)
                shown = True
            pause = refresh_seconds()
        if shown:
            clear_progress()
