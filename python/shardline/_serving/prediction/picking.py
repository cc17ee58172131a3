"""`predict --pick`: the images of a pile that are most worth labelling."""

import heapq
import itertools
import os

import numpy as np

from shardline._base.arrays import Array
from shardline._base.clusters import cluster, directions
from shardline._serving.answers import Row, csv_line, leads_of
from shardline._serving.prediction.predictor import Answered

_CANDIDATES = 5  # For each image that is picked.


class Picker:
    """It keeps the closest calls, sorts them into clusters, and picks the closest of each."""

    def __init__(self, count: int, multi_label: bool) -> None:
        self._count, self._multi_label = count, multi_label
        self._numbers = itertools.count()
        self._closest: list[tuple[float, int, Row, Array]] = []  # A heap.

    def add(self, batch: Answered) -> None:
        if not batch.answers:
            return
        logits, embeddings, _ = batch.answers
        leads = leads_of(logits, self._multi_label)
        for lead, row, embedding in zip(leads.tolist(), batch.sound, embeddings, strict=True):
            heapq.heappush(self._closest, (-lead, -next(self._numbers), row, embedding.copy()))
            if len(self._closest) > _CANDIDATES * self._count:
                heapq.heappop(self._closest)

    def picked(self) -> list[Row]:
        """The closest call first."""
        if not (closest := sorted(self._closest, reverse=True)):
            return []
        embeddings = np.array([embedding for *_, embedding in closest])
        points = directions(embeddings - embeddings.mean(axis=0))
        _, firsts = np.unique(cluster(points, min(self._count, len(points))), return_index=True)
        return [closest[i][2] for i in sorted(firsts)]


def as_label_file(rows: list[Row]) -> str:
    """Its paths hold wherever it is saved."""

    def line(row: Row) -> str:
        is_file = "://" not in row["path"] and "split" not in row
        path = os.path.abspath(row["path"]) if is_file else row["path"]  # noqa: PTH100
        return csv_line(path, "", ";".join(row.get("labels", [row["class"]])))

    return "path,label,guess\n" + "".join(map(line, rows))
