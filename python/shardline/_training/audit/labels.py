"""Doubts labels, by heads that never saw the image that they judge."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shardline._base.arrays import Array
from shardline._base.progress import Progress
from shardline._training.evaluation import calibration
from shardline._training.features import regression
from shardline._training.features.table import Joined, Rows, answers_of

_FOLDS = 5
_LEAST_IMAGES = 2 * _FOLDS  # With fewer, a head knows too little of a class to doubt it.
_MOST_BELIEF = 0.25  # In the label, for it to be doubted.
_MOST_BELIEF_OF_ONE = 0.1  # In any one yes or no, with several labels.
_RIVALS = 3
_ALIKE = 0.35  # Two classes that are one are confused half of the time.


class Suspect(NamedTuple):
    record: int
    suggested: list[int]
    score: float  # 1 less the head's belief in the label. It ranks them, and is no probability.


Alike = tuple[int, int, float]  # Two classes, and how often they are confused.


def review(table: Rows, penalty: float | None = None) -> tuple[list[Suspect], list[Alike]]:
    """Doubted labels, and classes that seem to be one. Both lists have the likeliest first."""
    if table.count < _LEAST_IMAGES:
        return [], []
    labels = table.labels
    sizes = np.bincount(labels.ids, minlength=labels.classes)
    suspects: list[Suspect] = []
    beaten: Counter[tuple[int, int]] = Counter()
    with Progress("Checking labels", table.count) as progress:
        for start, chances, truth in _held_out(table, penalty):
            if labels.multi_label:
                suspects += _doubt_each_class(start, chances, truth > 0, sizes)
            else:
                suspects += _doubt_the_class(start, chances, truth, sizes)
                beaten.update(_rivals_ahead(chances / np.maximum(sizes, 1), truth))
            progress.advance(len(truth))

    pairs = {(min(pair), max(pair)) for pair in beaten if sizes[list(pair)].min() >= _LEAST_IMAGES}
    confused = {
        (a, b): (beaten[a, b] / sizes[a] + beaten[b, a] / sizes[b]) / 2 for a, b in sorted(pairs)
    }
    alike = {pair: float(share) for pair, share in confused.items() if share >= _ALIKE}
    if alike:  # The pair explains these better than a suspect each.
        given = ({int(labels.ids[s.record]), *s.suggested} for s in suspects)
        suspects = [
            s for s, two in zip(suspects, given, strict=True) if (min(two), max(two)) not in alike
        ]
    return (
        sorted(suspects, key=lambda suspect: -suspect.score),
        sorted(((*pair, share) for pair, share in alike.items()), key=lambda row: -row[2]),
    )


def count_checked(table: Rows) -> int:
    """The images that have no label of a class too small to check."""
    labels = table.labels
    is_small = np.bincount(labels.ids, minlength=labels.classes) < _LEAST_IMAGES
    small_so_far = np.concatenate([[0], is_small[labels.ids].cumsum()])
    return 0 if is_small.all() else int((np.diff(small_so_far[labels.starts]) == 0).sum())


def _held_out(table: Rows, penalty: float | None) -> Iterator[tuple[int, Array, Array]]:
    """Blocks: the first record's number, probabilities and labels. Records lie in random order."""
    edges = np.linspace(0, table.count, _FOLDS + 1).round().astype(int).tolist()
    for first, end in itertools.pairwise(edges):
        rest = Joined([(table, range(first)), (table, range(end, table.count))])
        fit = regression.fit_head(rest, Joined([(table, range(first, end))]), penalty=penalty)
        penalty = fit.penalty
        for logits, truth, records in answers_of(table, fit.kernel, fit.bias, range(first, end)):
            chances = calibration.probabilities(logits, table.labels.multi_label)
            yield int(records[0]), chances, truth


def _doubt_the_class(start: int, chances: Array, truth: Array, sizes: Array) -> list[Suspect]:
    belief, best = chances[np.arange(len(truth)), truth], chances.argmax(axis=1)
    doubted = (
        (belief < _MOST_BELIEF)
        & (chances.max(axis=1) > 2 * belief)
        & (sizes[truth] >= _LEAST_IMAGES)
    )
    return [
        Suspect(start + i, [int(best[i])], 1 - float(belief[i]))
        for i in np.flatnonzero(doubted).tolist()
    ]


def _doubt_each_class(start: int, chances: Array, truth: Array, sizes: Array) -> list[Suspect]:
    belief = np.where(sizes >= _LEAST_IMAGES, np.where(truth, chances, 1 - chances), 1)
    doubted = belief < _MOST_BELIEF_OF_ONE
    return [
        Suspect(
            start + i, np.flatnonzero(truth[i] ^ doubted[i]).tolist(), 1 - float(belief[i].min())
        )
        for i in np.flatnonzero(doubted.any(axis=1)).tolist()
    ]


def _rivals_ahead(evidence: Array, truth: Array) -> Iterator[tuple[int, int]]:
    """Each label with the few classes that had the most evidence, where they had more than it."""
    count = min(_RIVALS, evidence.shape[1] - 1)
    rivals = np.argpartition(-evidence, count, axis=1)[:, :count]
    ahead = np.take_along_axis(evidence, rivals, 1) > np.take_along_axis(
        evidence, truth[:, None], 1
    )
    return zip(truth[ahead.nonzero()[0]].tolist(), rivals[ahead].tolist(), strict=True)
