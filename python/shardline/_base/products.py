"""Matrix products on our own threads. Those of BLAS spin, which on a busy machine costs minutes."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from shardline._base.arrays import Array
from shardline._base.errors import import_extra

_LEAST_SHARED = 1 << 24  # Multiplications.
_LEAST_ROWS = 128
_MOST_PARTS = 16
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.


class Threads(ThreadPoolExecutor):
    def product(self, left: Array, right: Array) -> Array:
        """The parts depend on the shapes alone, so any number of threads gives the same."""
        work = left.size * right.shape[1]
        parts = min(work // _LEAST_SHARED, len(left) // _LEAST_ROWS, _MOST_PARTS)
        if parts < 2:
            return np.asarray(left @ right)
        return np.concatenate([*self.map(lambda rows: rows @ right, np.array_split(left, parts))])


@contextlib.contextmanager
def own_threads(count: int = 0) -> Iterator[Threads]:
    """Meanwhile, BLAS uses only the thread that calls it."""
    (threadpoolctl,) = import_extra("train", "threadpoolctl")
    # Once TensorFlow has computed features, new pages for each array would treble a fit's time.
    for option, size in ((_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 64 << 20)):
        ctypes.CDLL(None).mallopt(option, size)
    count = count or len(os.sched_getaffinity(0))
    with threadpoolctl.threadpool_limits(1, "blas"), Threads(count) as threads:
        yield threads
