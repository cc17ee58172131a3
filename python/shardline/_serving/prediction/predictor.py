"""The engine decodes the next batches while the network answers."""

import collections
import contextlib
import functools
import hashlib
import itertools
import math
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from shardline._base.arrays import Array
from shardline._base.errors import ShardlineError
from shardline._base.escapes import escape, unescape
from shardline._dataset import Dataset
from shardline._model.card import read_card
from shardline._model.graph.assembly import INDEX
from shardline._model.sizes import image_shape
from shardline._packed import Record
from shardline._serving.answers import Row, answers
from shardline._serving.network import Answers, Network, decoder_for, load_network
from shardline._serving.prediction.inputs import Input, batched
from shardline._storage.folders import open_folder
from shardline._training.evaluation.calibration import probabilities

_BATCHES_AHEAD = 3


class Settings(NamedTuple):
    output: str
    top: int
    batch_size: int = 64
    device: str = "auto"
    threads: int = 0
    exact: bool = False
    target_precision: float = 0
    total: float = math.inf  # Of the images in the whole job.


class Answered(NamedTuple):
    """A batch. All but `rows` leave out the images that could not be read."""

    rows: list[Row]
    sound: list[Row]
    images: Array
    answers: Answers | None


class _Decoded(NamedTuple):
    rows: list[Row]
    images: Array  # Of the rows that have no error.


class Predictor:
    """It loads the model on first use."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.folder = open_folder(unescape(settings.output))
        self.card = read_card(self.folder).for_precision(settings.target_precision)
        self._decoder = decoder_for(self.card, settings.threads)
        self._open_dataset = functools.cache(Dataset)

    @functools.cached_property
    def fingerprint(self) -> str:
        content = self.folder.read_bytes(INDEX) + self.card.to_json().encode()
        content += b"!" * self._settings.exact
        return hashlib.sha256(content).hexdigest()[:16]

    def batches(self, inputs: Iterable[Input]) -> Iterator[Answered]:
        """With a row for each. The same inputs make the same batches."""
        with contextlib.closing(self._decoded(inputs)) as batches:
            for rows, images in batches:
                if not (sound := [row for row in rows if "error" not in row]):
                    yield Answered(rows, sound, images, None)
                    continue
                found = self.network.answers(images)
                chances = probabilities(found.logits, self.card.multi_label)
                each = answers(chances, self.card, self._settings.top)
                for row, answer, nearness in zip(sound, each, found.nearness, strict=True):
                    row |= answer
                    if self.card.marks_unknown:
                        row["known"] = bool(nearness >= 0)
                yield Answered(rows, sound, images, found)

    def _decoded(self, inputs: Iterable[Input]) -> Generator[_Decoded, None, None]:
        # With two at work, the cores stay busy as one batch runs out.
        pool = ThreadPoolExecutor(2)
        ahead: collections.deque[Future[_Decoded]] = collections.deque()
        try:
            for batch in batched(inputs, self._settings.batch_size):
                ahead.append(pool.submit(self._decode, batch))
                if len(ahead) > _BATCHES_AHEAD:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _decode(self, batch: list[Input]) -> _Decoded:
        images = np.empty((len(batch), *image_shape(self.card.size)), np.uint8)
        rows: list[Row] = []
        for is_record, group in itertools.groupby(batch, lambda each: each.split and each[:3]):
            alike = list(group)
            room = images[len(rows) : len(rows) + len(alike)]
            if is_record:
                records = self._records(alike)
                named = [{"path": escape(r.filename), "split": alike[0].split} for r in records]
                errors = self._decoder.records([record.encoded for record in records], room)
            else:
                paths = [each.path for each in alike]
                named, errors = [{"path": path} for path in paths], self._decoder.files(paths, room)
            rows += [
                row | ({"error": error} if error else {})
                for row, error in zip(named, errors, strict=True)
            ]
        sound = ["error" not in row for row in rows]
        return _Decoded(rows, images if all(sound) else images[sound])

    def _records(self, inputs: list[Input]) -> list[Record]:
        """They are of one split."""
        path, version, split, _ = inputs[0]
        dataset = self._open_dataset(unescape(path))
        if dataset.fingerprint != version:
            raise ShardlineError(f"{dataset.path} was packed again. Run the same command again")
        return dataset.records(split, [each.id for each in inputs])

    @functools.cached_property
    def network(self) -> Network:
        settings = self._settings
        hurried = 0 if settings.exact or self.card.sure_from else settings.total
        return load_network(self.folder, self.card, settings.device, settings.threads, hurried)
