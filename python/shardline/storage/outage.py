"""How long a run waits for storage that has stopped answering."""

import threading
import time

from shardline._base.console import duration, say

_REMIND_EVERY_SECONDS = 60


class Outage:
    """One clock for all of a run's requests, so that it waits once and not once for each."""

    def __init__(self, limit: float) -> None:
        self.limit = limit  # Seconds.
        self._began: float | None = None
        self._reminded = 0.0
        self._lock = threading.Lock()

    @property
    def remaining(self) -> float:
        began = self._began
        return self.limit if began is None else max(0, began + self.limit - time.monotonic())

    def failed(self, action: str, cause: object) -> None:
        now = time.monotonic()
        with self._lock:
            first = self._began is None
            if first:
                self._began = now
            if self.remaining and (first or now - self._reminded >= _REMIND_EVERY_SECONDS):
                self._reminded = now
                say(f"warning: cannot {action}: {cause}. Waiting up to {duration(self.remaining)}")

    def succeeded(self) -> None:
        with self._lock:
            began, self._began = self._began, None
        if began is not None and self.limit:
            length = duration(time.monotonic() - began)
            say(f"Storage is available again, after an outage of {length}")
