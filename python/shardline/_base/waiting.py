"""Progress for a call that blocks and says nothing itself."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

from shardline._base.console import duration, say

THREAD = "shardline-waiting"

# The seconds between two lines start at the first, and grow to the second as the wait goes on.
TERMINAL_PAUSES = (1.0, 30.0)
LOG_PAUSES = (15.0, 300.0)

Detail = Callable[[], str]


@contextlib.contextmanager
def waiting(work: str, detail: Detail = str) -> Iterator[None]:
    """Says now and then how long `work` has taken, and what `detail` knows of it.

    It speaks whether or not the work advances, so it would hide a stall: keep it out of training.
    """
    on_terminal = _on_terminal()
    shortest, longest = TERMINAL_PAUSES if on_terminal else LOG_PAUSES
    started, ended, speaking = time.monotonic(), threading.Event(), threading.Lock()

    def report() -> None:
        while not ended.wait(min(max((time.monotonic() - started) / 20, shortest), longest)):
            known = ""
            with contextlib.suppress(Exception):  # If the cause matters, the work will meet it.
                known = detail()
            with speaking:
                if not ended.is_set():
                    line = f"{work}, {duration(time.monotonic() - started)} so far"
                    say(f"{line}: {known}" if known else line, passing=True)

    if on_terminal:
        say(work, passing=True)
    # It is not joined, since `detail` may be waiting for a bucket.
    threading.Thread(target=report, name=THREAD, daemon=True).start()
    try:
        yield
    finally:
        with speaking:
            ended.set()
        clear_progress()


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


def clear_progress() -> None:
    """Or else what is next printed on stdout would run on from a passing line."""
    if _on_terminal():
        say("", passing=True)


def _on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()
