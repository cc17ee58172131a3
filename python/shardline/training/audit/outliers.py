"""Finds images whose features are far from every class's mean.

Distance to the nearest images would miss outliers that come in groups, as screenshots do.
"""

import numpy as np

from shardline.training.arrays import Array
from shardline.training.features.table import Rows, blocks

_DEVIATIONS = 3
_MOST_SHARE = 0.3  # Of the usual closeness.


def find(table: Rows) -> list[tuple[int, float]]:
    """Records and scores, the farthest first. A score is 1 less the cosine to the nearest mean."""
    labels, spans = table.labels, [*blocks(range(table.count))]
    sums = np.zeros((labels.classes, table.width), np.float32)
    for start, stop in spans:
        each = np.diff(labels.starts[start : stop + 1])
        ids = labels.ids[labels.starts[start] : labels.starts[stop]]
        np.add.at(sums, ids, np.repeat(_unit(table.read(start, stop)[0]), each, axis=0))
    means = _unit(sums)
    closeness = np.concatenate(
        [(_unit(table.read(*span)[0]) @ means.T).max(axis=1) for span in spans]
    )

    labelled = np.diff(labels.starts) > 0  # A negative is meant to resemble no class.
    usual = np.median(closeness[labelled])
    deviation = 1.4826 * np.median(np.abs(closeness[labelled] - usual))
    is_far = closeness < min(usual - _DEVIATIONS * deviation, _MOST_SHARE * usual)
    far = np.flatnonzero(is_far & labelled)
    return [
        (int(i), 1 - float(closeness[i])) for i in far[np.argsort(closeness[far], kind="stable")]
    ]


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12))
