"""Shows how far a long step is and how long is left, on a terminal and in a log."""

import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from shardline import _engine
from shardline._base.console import clear_progress, printable, pulse, refresh_seconds, show

_T = TypeVar("_T")

THREAD = "shardline-progress"

_QUIET_SECONDS = 2  # A shorter step says nothing.

_under_way: list["Progress"] = []  # The outermost first.


class Progress:
    """A step, for the length of a `with` block. Do not yield inside one: it might never end.

    The engine's meter counts and words it. A thread shows it, so a step that cannot be counted, or
    has not got going, shows its time so far. Steps may nest. The outermost that knows its time left
    is shown, or else the innermost.
    """

    def __init__(self, work: str, total: float = 0, unit: str = "") -> None:
        """With a `unit`, the speed leaves out the first piece of work.

        That one waits for a model to compile, or for a connection.
        """
        self.note = ""  # What is known of a step that is not counted.
        self._work = work
        self._meter = _engine.native().Meter(printable(work), unit, time.monotonic(), bool(unit))
        self.total = total
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep_showing, name=THREAD, daemon=True)

    def __enter__(self) -> "Progress":
        pulse.beat(self._work)
        self._thread.start()
        _under_way.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _under_way.remove(self)
        self._ended.set()
        self._thread.join()

    def __str__(self) -> str:
        line = str(self._meter.line(time.monotonic()))
        return f"{line}; {self.note}" if self.note else line

    @property
    def total(self) -> float:
        """It may be corrected on the way."""
        return float(self._meter.total)

    @total.setter
    def total(self, total: float) -> None:
        self._meter.total = total

    @property
    def done(self) -> float:
        return float(self._meter.done)

    @property
    def speed(self) -> float:
        """A second. 0 until it is known."""
        return float(self._meter.speed)

    def advance(self, count: float = 1) -> None:
        self._meter.advance(count, time.monotonic())

    def skip(self, count: float) -> None:
        """Work that was done earlier, and says nothing about the speed."""
        self._meter.skip(count)

    def counting(self, items: Iterable[_T]) -> Iterator[_T]:
        """Advances by one as each is finished with."""
        for item in items:
            yield item
            self.advance()

    def _keep_showing(self) -> None:
        pause: float = _QUIET_SECONDS
        shown = False
        while not self._ended.wait(pause):
            steps = list(_under_way)
            timed = [step for step in steps if step._meter.knows_time_left()]
            if self in (timed[:1] or steps[-1:]):
                show(str(self), passing=True)
                shown = True
            pause = refresh_seconds()
        if shown:
            clear_progress()
