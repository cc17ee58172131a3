"""A split's features in the order of its records, in a temporary file."""

import itertools
import os
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from shardline._base.arrays import Array
from shardline._base.errors import ShardlineError
from shardline._training.features.listing import Labels

_BLOCK = 1024


class Rows(Protocol):
    labels: Labels
    count: int
    width: int

    def read(self, start: int, stop: int) -> tuple[Array, Array]:
        """Features and labels."""


class Table:
    """It is read and written, not mapped, so the process does not grow with it.

    The file has no name, so a kill leaves nothing.
    """

    def __init__(self, labels: Labels, width: int) -> None:
        self.labels = labels
        self.count = len(labels.starts) - 1
        self.width = width
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        size = 4 * width * self.count
        try:
            os.posix_fallocate(self._file.fileno(), 0, size)
        except OSError as error:
            raise ShardlineError(
                f"cannot put {size / 1e9:,.1f} GB of features in {tempfile.gettempdir()}: "
                f"{error.strerror}. Set TMPDIR to a folder with that much room"
            ) from error

    def write(self, records: Array, features: Array) -> None:
        for record, row in zip(records.tolist(), features.astype(np.float32), strict=True):
            os.pwrite(self._file.fileno(), row.tobytes(), 4 * self.width * record)

    def read(self, start: int, stop: int) -> tuple[Array, Array]:
        return self.features(start, stop), self.labels.of(np.arange(start, stop))

    def features(self, start: int, stop: int) -> Array:
        features = np.empty((stop - start, self.width), np.float32)
        os.preadv(self._file.fileno(), [features.data], 4 * self.width * start)
        return features


class Joined:
    """Runs of other tables' records, as one table."""

    def __init__(self, runs: Sequence[tuple[Rows, range]]) -> None:
        self._runs = runs
        first = runs[0][0]
        self.count, self.width = sum(len(run) for _, run in runs), first.width
        starts = [table.labels.starts[run.start : run.stop + 1] for table, run in runs]
        ids = [t.labels.ids[at[0] : at[-1]] for (t, _), at in zip(runs, starts, strict=True)]
        lengths = np.concatenate([[0], *map(np.diff, starts)])
        self.labels = replace(first.labels, ids=np.concatenate(ids), starts=lengths.cumsum())

    def read(self, start: int, stop: int) -> tuple[Array, Array]:
        parts, passed = [], 0
        for table, run in self._runs:
            if wanted := run[max(start - passed, 0) : max(stop - passed, 0)]:
                parts.append(table.read(wanted.start, wanted.stop))
            passed += len(run)
        features, labels = map(np.concatenate, zip(*parts, strict=True))
        return features, labels


class Leading:
    """A table's first columns."""

    def __init__(self, table: Rows, width: int) -> None:
        self._table, self.labels, self.count, self.width = table, table.labels, table.count, width

    def read(self, start: int, stop: int) -> tuple[Array, Array]:
        features, labels = self._table.read(start, stop)
        return features[:, : self.width], labels


def chosen(table: Rows, records: Array) -> Joined:
    """Some of its records, which are in ascending order."""
    runs = np.split(records, np.flatnonzero(np.diff(records) > 1) + 1)
    return Joined([(table, range(run[0], run[-1] + 1)) for run in runs])


def answers_of(table: Rows, kernel: Array, bias: Array, records: range) -> Iterator[list[Array]]:
    """A head's logits for those records, with their labels and numbers, in blocks."""
    for start, stop in blocks(records):
        features, labels = table.read(start, stop)
        yield [features @ kernel + bias, labels, np.arange(start, stop)]


def blocks(records: range) -> Iterator[tuple[int, int]]:
    """Starts and stops. Blocks are of one size, so that none makes a noisier step."""
    count = -(-len(records) // _BLOCK)
    edges = np.linspace(records.start, records.stop, count + 1).round().astype(int).tolist()
    return itertools.pairwise(edges)
