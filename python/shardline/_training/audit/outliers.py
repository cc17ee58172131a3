"""Finds images whose features are far from every class's mean.

Distance to the nearest images would miss outliers that come in groups, as screenshots do.
"""

import numpy as np

from shardline._base.arrays import Array
from shardline._base.clusters import directions
from shardline._base.progress import Progress
from shardline._training.features.table import Rows, blocks

_DEVIATIONS = 3
_MOST_SHARE = 0.3  # Of the usual closeness.
_MAD_TO_DEVIATION = 1.4826  # From the median absolute deviation of a normal distribution.


def find(table: Rows) -> list[tuple[int, float]]:
    """Records and scores, the farthest first. A score is 1 less the cosine to the nearest mean."""
    closeness = _closeness(table)
    labelled = np.diff(table.labels.starts) > 0  # A negative is meant to resemble no class.
    usual = np.median(closeness[labelled])
    deviation = _MAD_TO_DEVIATION * np.median(np.abs(closeness[labelled] - usual))
    is_far = closeness < min(usual - _DEVIATIONS * deviation, _MOST_SHARE * usual)
    far = np.flatnonzero(is_far & labelled)
    return [
        (int(i), 1 - float(closeness[i])) for i in far[np.argsort(closeness[far], kind="stable")]
    ]


def _closeness(table: Rows) -> Array:
    """Each record's cosine to the nearest of the classes' means."""
    labels, spans = table.labels, [*blocks(range(table.count))]
    sums = np.zeros((labels.classes, table.width), np.float32)
    with Progress("Finding outliers", 2 * len(spans)) as progress:
        for start, stop in progress.counting(spans):
            each = np.diff(labels.starts[start : stop + 1])
            ids = labels.ids[labels.starts[start] : labels.starts[stop]]
            np.add.at(sums, ids, np.repeat(directions(table.read(start, stop)[0]), each, axis=0))
        means = directions(sums)
        cosines = (directions(table.read(*span)[0]) @ means.T for span in progress.counting(spans))
        return np.concatenate([block.max(axis=1) for block in cosines])
