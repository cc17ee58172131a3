"""Progress of work that goes on elsewhere, and so has to be asked about."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from shardline._base.progress import Progress
from shardline._base.threads import meanwhile

# The seconds between two questions start at the first, and grow to the second as the wait goes on.
PAUSES = (1.0, 30.0)

# Words, or how many shards are done and how many there are.
Detail = Callable[[], str | tuple[int, int]]


@contextlib.contextmanager
def waiting(work: str, detail: Detail) -> Iterator[None]:
    """Shows how long `work` has taken, and what `detail` last said of it."""
    shortest, longest = PAUSES
    progress, started = Progress(work, unit="shards"), time.monotonic()

    def take(answer: str | tuple[int, int]) -> None:
        if isinstance(answer, str):
            progress.note = answer
            return
        done, total = answer
        if not progress.total:
            progress.skip(done)
        elif done > progress.done:
            progress.advance(done - progress.done)
        progress.total, progress.note = total, ""

    def keep_asking(ended: threading.Event) -> None:
        while not ended.wait(min(max((time.monotonic() - started) / 20, shortest), longest)):
            with contextlib.suppress(Exception):  # If the cause matters, the work will meet it.
                take(detail())

    # It is not joined, since `detail` may be waiting for a bucket.
    with meanwhile(keep_asking), progress:
        yield
