"""Naming a job, and waiting for it."""

import hashlib
import json
import time
from collections.abc import Iterator
from typing import Any

LONGEST_OUTAGE = 900  # Seconds, while following a job.


def digest(*values: Any) -> str:
    """A short name for JSON values, fit for a label."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]


def polls() -> Iterator[None]:
    """Endless. Quick at first, when a job is most likely to be refused, then twice a minute."""
    pause = 0.1
    while True:
        yield
        time.sleep(pause)
        pause = min(pause * 1.2, 30)
