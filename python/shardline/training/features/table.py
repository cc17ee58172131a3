"""A split's features in the order of its records, in a temporary file."""

import itertools
import os
import tempfile
import weakref
from collections.abc import Iterator

import numpy as np

from shardline.errors import ShardlineError
from shardline.training.arrays import Array
from shardline.training.features.listing import Labels

_BLOCK = 1024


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
        """Features and labels."""
        return self.features(start, stop), self.labels.of(np.arange(start, stop))

    def features(self, start: int, stop: int) -> Array:
        features = np.empty((stop - start, self.width), np.float32)
        os.preadv(self._file.fileno(), [features.data], 4 * self.width * start)
        return features


def blocks(records: range) -> Iterator[tuple[int, int]]:
    """Starts and stops. Blocks are of one size, so that none makes a noisier step."""
    count = -(-len(records) // _BLOCK)
    edges = np.linspace(records.start, records.stop, count + 1).round().astype(int).tolist()
    return itertools.pairwise(edges)
