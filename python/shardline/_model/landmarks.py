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
_ENOUGH_HELD_OUT = 200
_MISSED = 0.025  # The share of held-out images that are not known, or up to twice that.


class Landmarks(NamedTuple):
    """An image is known if its embedding points nearly the same way as one of them."""

    bearings: Array  # A column for each, of length 1.
    least_cosine: Array

    @classmethod
    def fit(cls, train: Array, held_out: Array) -> "Landmarks":
        """Both are embeddings, in random order. Some of `train` make up for too few `held_out`."""
        points = directions(train)
        count = max(min(len(points), _FEWEST_LANDMARKS), len(points) // _IMAGES_EACH)
        clusters = cluster(points, min(count, _MOST_LANDMARKS))
        sums = np.array([points[clusters == number].sum(axis=0) for number in np.unique(clusters)])
        bearings = directions(sums).T.astype("f2").astype("f4")  # As they are stored.
        # An image that stands in is measured against its cluster as that would be without it.
        lent = slice(max(_ENOUGH_HELD_OUT - len(held_out), 0))
        points, clusters = points[lent], clusters[lent]
        others = _cosines(points, bearings)
        own = np.einsum("if,if->i", points, directions(sums[clusters] - points))
        others[range(len(points)), clusters] = own
        cosines = np.concatenate([_cosines(held_out, bearings), others]).max(axis=1)
        return cls(bearings, np.array(_least_of(cosines) - 1e-3, np.float32))  # Runtimes round.

    def nearness(self, embeddings: Array) -> Array:
        """Negative for an image that is not known. graph/signatures.py has its twin."""
        return np.asarray(_cosines(embeddings, self.bearings).max(axis=1) - self.least_cosine)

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


def _cosines(embeddings: Array, bearings: Array) -> Array:
    # BLAS would leave its threads spinning.
    return np.asarray(np.einsum("if,fl->il", directions(embeddings), bearings))


def _least_of(cosines: Array) -> float:
    """What all but `_MISSED` of other such images would reach."""
    if len(cosines) < 3:
        return -1
    lowest, places = np.sort(cosines), len(cosines) + 1
    if _MISSED * places >= 1:
        # A few strays in the dataset would otherwise let in anything that is as odd as they are.
        tenth, median = np.quantile(lowest, [0.1, 0.5])
        bounds = [lowest[int(share * places) - 1] for share in (_MISSED, 2 * _MISSED)]
        return float(np.clip(tenth - 0.7 * (median - tenth), *bounds))
    # That lies below the lowest of so few, in a tail that is taken to be exponential.
    beyond = np.log(_MISSED * places) / np.log(places / 2)
    return float(lowest[0] + beyond * (np.median(lowest) - lowest[0]))
