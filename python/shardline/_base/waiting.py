"""Progress of work that goes on elsewhere, and so has to be asked about."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from shardline._base.console import duration
from shardline._base.progress import Progress

# The seconds between two questions start at the first, and grow to the second as the wait goes on.
PAUSES = (1.0, 30.0)

Detail = Callable[[], str]


@contextlib.contextmanager
def waiting(work: str, detail: Detail) -> Iterator[None]:
    """Shows how long `work` has taken, and what `detail` last said of it."""
    shortest, longest = PAUSES
    progress, started, ended = Progress(work), time.monotonic(), threading.Event()

    def keep_asking() -> None:
        while not ended.wait(min(max((time.monotonic() - started) / 20, shortest), longest)):
            with contextlib.suppress(Exception):  # If the cause matters, the work will meet it.
                progress.note = detail()

    # It is not joined, since `detail` may be waiting for a bucket.
    threading.Thread(target=keep_asking, daemon=True).start()
    try:
        with progress:
            yield
    finally:
        ended.set()


class Countdown:
    """Words for a count that is seen now and then. Its pace leaves out the time to start."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._before: int | None = None
        self._first_rise: tuple[int, float] | None = None

    def at(self, done: int, total: int) -> str:
        words, now = f"{done:,} of {total:,} {self._unit}", time.monotonic()
        if not self._first_rise and self._before is not None and done > self._before:
            self._first_rise = done, now
        self._before = done
        if not self._first_rise or not self._first_rise[0] < done < total:
            return words
        count, since = self._first_rise
        return f"{words}; {duration((now - since) * (total - done) / (done - count))} left"
