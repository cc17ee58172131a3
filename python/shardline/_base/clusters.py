"""Spherical k-means."""

import numpy as np

from shardline._base.arrays import Array
from shardline._base.products import own_threads

_ROUNDS = 5


def directions(rows: Array) -> Array:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12), np.float32)


def cluster(points: Array, count: int) -> Array:
    """Each point's cluster. They start from `count` points that lie far apart."""
    with own_threads() as threads:
        likeness = threads.product(points, points.T)
    seeds, nearest = [0], likeness[0].copy()
    while len(seeds) < count:
        nearest[seeds[-1]] = np.inf
        seeds.append(int(nearest.argmin()))
        np.maximum(nearest, likeness[seeds[-1]], out=nearest)
    clusters = likeness[seeds].argmax(axis=0)
    for _ in range(_ROUNDS):
        clusters[seeds] = range(count)  # None may become empty.
        members = [np.flatnonzero(clusters == number) for number in range(count)]
        sums = np.array([likeness[each].sum(axis=0) for each in members])
        lengths = np.sqrt(
            [row[each].sum() + 1e-12 for row, each in zip(sums, members, strict=True)]
        )
        seeds = [each[row[each].argmax()] for row, each in zip(sums, members, strict=True)]
        clusters = (sums / lengths[:, None]).argmax(axis=0)
    clusters[seeds] = range(count)
    return np.asarray(clusters)
