"""What `predict` is given, as a stream of images in a fixed order."""

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from shardline import _engine
from shardline._base.errors import ShardlineError, UnavailableError, UsageError
from shardline._base.escapes import unescape
from shardline._base.progress import Progress
from shardline._dataset import Dataset

MOST_COUNTED = 50_000

_T = TypeVar("_T")


class Input(NamedTuple):
    """A file, or a record of a dataset."""

    path: str  # As JSON holds it.
    version: str  # Changes whenever the image may have. Empty if nothing is there.
    split: str = ""
    id: int = 0


def list_inputs(description: dict[str, Any]) -> Iterator[Input]:
    """A path with nothing at it fails at once."""
    native, paths, split = _engine.native(), description["images"], description.get("split")
    options = json.dumps({key: description.get(key) for key in ("root", "path_column")})
    packed = native.are_datasets(paths)
    if split and not any(packed):
        raise UsageError("--split is for a packed dataset, and none is given. Leave it out")
    streams: list[Iterable[Input]] = []
    for is_packed, group in itertools.groupby(
        zip(paths, packed, strict=True), lambda pair: pair[1]
    ):
        alike = [path for path, _ in group]
        if is_packed:
            streams += [_records(path, split) for path in alike]
        else:
            listing = native.InputListing(json.dumps(alike), options)
            files = itertools.chain.from_iterable(iter(listing.next, []))
            streams.append(itertools.starmap(_file, files))
    return itertools.chain.from_iterable(streams)


def exists(path: str) -> bool:
    try:
        _engine.native().InputListing(json.dumps([path]), "{}")
    except UnavailableError:
        raise
    except ShardlineError:
        return False
    return True


def counted(inputs: Iterator[Input]) -> tuple[Iterator[Input], int | None]:
    """The same inputs, and their number unless listing them all would hold up the first answer."""
    with Progress("Listing the images"):
        first = list(itertools.islice(inputs, MOST_COUNTED + 1))
    return itertools.chain(first, inputs), len(first) if len(first) <= MOST_COUNTED else None


def _file(path: str, version: str) -> Input:
    # On a disk, a copy may be given the time and size of the file that it replaces.
    if "://" not in path:
        with contextlib.suppress(OSError, ValueError):
            version += f" {Path(unescape(path)).stat().st_ctime_ns}"
    return Input(path, version)


def _records(path: str, split: str | None) -> Iterable[Input]:
    dataset = Dataset(unescape(path))
    splits = {split: dataset._split(split)} if split else dataset.splits
    return (
        Input(path, dataset.fingerprint, name, i)
        for name, each in splits.items()
        for i in range(each.records)
    )


def batched(items: Iterable[_T], size: int) -> Iterator[list[_T]]:
    rest = iter(items)
    return iter(lambda: list(itertools.islice(rest, size)), [])
