"""Runs a model over a split, on every device."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from shardline._base.arrays import Array, Tensor
from shardline._training.backends.base import Devices, Gathering
from shardline._training.evaluation.metrics import Tally
from shardline._training.evaluation.scoring import Scorer, unreduced
from shardline.loading import Batch

if TYPE_CHECKING:
    from shardline._model.classifier import Classifier

_SCORED_AT_ONCE = 4096  # Images. The host's work comes mostly by the call.


class Evaluator:
    """Every worker ends with the results of the whole split."""

    def __init__(
        self, classifier: "Classifier", weights: Sequence[Tensor], hardware: Devices
    ) -> None:
        self._hardware = hardware
        self._infer = hardware.inference(classifier, weights)
        self._unreduced = hardware.gathering(unreduced)
        self._scoring = functools.cache(lambda scorer: hardware.gathering(scorer, scorer.cells))

    def filling(self, tally: Tally, batches: Iterable[Batch]) -> Iterator[int]:
        """Yields how many images it has been through, after every few batches."""
        if tally.multi_label and tally.with_seen:  # The devices' histograms would hold them all.
            done = 0
            for logits, labels, records in self.answers(batches):
                tally.add(logits, labels, records)
                yield (done := done + len(records))
            return
        scoring = self._scoring(Scorer(len(tally.classes), tally.multi_label, tally.thresholds))
        waiting: list[list[Array]] = []
        done = scored = 0
        for rows in self._gathered(
            scoring, batches, tally.temperature, self._hardware.steps_per_call
        ):
            waiting.append(rows)
            done += len(rows[0])
            if done - scored >= _SCORED_AT_ONCE:
                tally.add_scores(*_joined(waiting))
                waiting, scored = [], done
            yield done
        if waiting:
            tally.add_scores(*_joined(waiting))
        if tally.multi_label:
            tally.add_counts(scoring.take_counts())

    def answers(self, batches: Iterable[Batch]) -> Iterator[list[Array]]:
        """The outputs, labels and record numbers of each global batch, without its padding."""
        for rows in self._gathered(self._unreduced, batches, 1.0, 1):
            yield [part[rows[2] >= 0] for part in rows]

    def _gathered(
        self, gathering: Gathering, batches: Iterable[Batch], number: float, together: int
    ) -> Iterator[list[Array]]:
        """The devices are given several batches before any result is read."""
        started = (gathering(self._infer(batch), number) for batch in batches)
        while some := list(itertools.islice(started, together)):
            yield _joined(some)


def _joined(parts: Sequence[Sequence[Tensor]]) -> list[Array]:
    return [np.concatenate([*map(np.asarray, column)]) for column in zip(*parts, strict=True)]
