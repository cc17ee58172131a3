"""`predict --pick`: the images of a pile that are most worth labelling."""

import heapq
import itertools
import os
import re

import numpy as np

from shardline._base.arrays import Array
from shardline._base.clusters import cluster, directions
from shardline._base.console import say
from shardline._base.escapes import unescape
from shardline._model.card import Card
from shardline._serving.answers import Row, csv_line, leads_of
from shardline._serving.prediction.predictor import Answered

_CANDIDATES = 5  # For each image that is picked.
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


class Picker:
    """It keeps the closest calls, sorts them into clusters, and picks the closest of each."""

    def __init__(self, count: int, card: Card, for_label_file: bool) -> None:
        self._count, self._card, self._for_label_file = count, card, for_label_file
        self._unnamed = 0
        self._numbers = itertools.count()
        self._closest: list[tuple[float, int, Row, Array]] = []  # A heap.

    def add(self, batch: Answered) -> None:
        if not batch.answers:
            return
        logits, embeddings, _ = batch.answers
        leads = leads_of(logits, self._card.multi_label, self._card.thresholds)
        for lead, row, embedding in zip(leads.tolist(), batch.sound, embeddings, strict=True):
            if self._for_label_file and _NOT_UTF8.search(_path_of(row)):
                self._unnamed += 1
                continue
            heapq.heappush(self._closest, (-lead, -next(self._numbers), row, embedding.copy()))
            if len(self._closest) > _CANDIDATES * self._count:
                heapq.heappop(self._closest)

    def picked(self) -> list[Row]:
        """The closest call first."""
        if self._unnamed:
            say(
                f"warning: a label file cannot hold a path that is not UTF-8, which leaves out "
                f"{self._unnamed:,} of the images. Rename them to have them picked"
            )
        if not (closest := sorted(self._closest, reverse=True)):
            return []
        embeddings = np.array([embedding for *_, embedding in closest])
        points = directions(embeddings - embeddings.mean(axis=0))
        _, firsts = np.unique(cluster(points, min(self._count, len(points))), return_index=True)
        return [closest[i][2] for i in sorted(firsts)]


def as_label_file(rows: list[Row]) -> str:
    lines = (
        csv_line(_path_of(row), "", ";".join(row.get("labels", [row["class"]]))) for row in rows
    )
    return "path,label,guess\n" + "".join(lines)


def _path_of(row: Row) -> str:
    """It holds wherever the label file is saved."""
    path = unescape(row["path"])
    return path if "://" in path or "split" in row else os.path.abspath(path)  # noqa: PTH100
