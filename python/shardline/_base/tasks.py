"""Work that any runner can share out."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Tasks(NamedTuple):
    title: str
    work: Callable[[Any], None]  # It is pickled, and must be safe to repeat.
    items: Sequence[Any]  # Small values, one for each task.
    left: Callable[[], int]  # How many have left no result yet.
    packages: Sequence[str]  # What the workers need, besides Shardline.


class Workers(NamedTuple):
    run: Callable[[Tasks], None]
    least_images: int = 1  # Fewer are not worth their start.
