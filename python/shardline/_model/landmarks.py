"""What a model keeps of its training images, to tell whether another resembles them."""

import base64
import io
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from shardline._base.arrays import Array
from shardline._base.clusters import cluster, directions

MOST_IMAGES = 3000  # Of train, and a third as many held-out ones.
_FEWEST_LANDMARKS, _MOST_LANDMARKS = 16, 256
_IMAGES_EACH = 16
_ENOUGH_HELD_OUT = 50
_MISSED = 0.025  # The share of held-out images that are not known.


class Landmarks(NamedTuple):
    """An image is known if its embedding points nearly the same way as one of them."""

    bearings: Array  # A column for each, of length 1.
    least_cosine: Array

    @classmethod
    def fit(cls, train: Array, held_out: Array) -> "Landmarks":
        """Both are embeddings, in random order. Some of `train` make up for too few `held_out`."""
        lent = min(max(_ENOUGH_HELD_OUT - len(held_out), 0), len(train) // 2)
        held_out, train = np.concatenate([held_out, train[:lent]]), train[lent:]
        points = directions(train)
        count = max(min(len(points), _FEWEST_LANDMARKS), len(points) // _IMAGES_EACH)
        clusters = cluster(points, min(count, _MOST_LANDMARKS))
        sums = [points[clusters == number].sum(axis=0) for number in range(clusters.max() + 1)]
        bearings = directions(np.array(sums)).T.astype("f2").astype("f4")  # As they are stored.
        cosines = cls(bearings, np.zeros(())).nearness(held_out)
        return cls(bearings, np.array(_least_of(cosines) - 1e-3, np.float32))  # Runtimes round.

    def nearness(self, embeddings: Array) -> Array:
        """Negative for an image that is not known. graph/signatures.py has its twin."""
        # BLAS would leave its threads spinning.
        cosines = np.einsum("if,fl->il", directions(embeddings), self.bearings)
        return np.asarray(cosines.max(axis=1) - self.least_cosine)

    @classmethod
    def among(cls, tensors: Mapping[str, Array]) -> "Landmarks | None":
        return cls(*(tensors[name] for name in cls._fields)) if "bearings" in tensors else None

    def to_text(self) -> str:
        file = io.BytesIO()
        np.savez(file, bearings=self.bearings.astype(np.float16), least_cosine=self.least_cosine)
        return base64.b64encode(file.getvalue()).decode()

    @classmethod
    def from_text(cls, text: str) -> "Landmarks":
        with np.load(io.BytesIO(base64.b64decode(text))) as file:
            return cls(*(file[name].astype(np.float32) for name in cls._fields))


def _least_of(cosines: Array) -> float:
    """What all but `_MISSED` of other such images would reach."""
    if len(cosines) < 3:
        return -1
    lowest, places = np.sort(cosines), len(cosines) + 1
    if _MISSED * places >= 1:
        return float(lowest[int(_MISSED * places) - 1])
    # That lies below the lowest of so few, in a tail that is taken to be exponential.
    beyond = np.log(_MISSED * places) / np.log(places / 2)
    return float(lowest[0] + beyond * (np.median(lowest) - lowest[0]))
