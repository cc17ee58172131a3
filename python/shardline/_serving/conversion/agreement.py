"""Whether an export gives the original's answers."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from shardline._base.arrays import Array
from shardline._base.progress import Progress
from shardline._dataset import Dataset
from shardline._model.card import Card
from shardline._model.sizes import image_shape
from shardline._serving.answers import is_present
from shardline._training.features.inputs import plain_batches

Runner = Callable[[Array], Mapping[str, Array]]  # From uint8 pixels to `signatures.verdicts`.


class Sample(NamedTuple):
    pixels: Array
    labels: list[set[str]] | None = None


def sample_of(dataset: Dataset | None, card: Card, count: int) -> Sample:
    """Of the images that were held out."""
    if not dataset:
        height, width, _ = image_shape(card.size)
        cells = np.random.default_rng(0).integers(0, 256, (count, 4, 4, 3), np.uint8)
        return Sample(
            cells[:, np.arange(height) * 4 // height][:, :, np.arange(width) * 4 // width]
        )
    pixels: list[Array] = []
    labels: list[set[str]] = []
    for split in [name for name in dataset.splits if name != "train"] or ["train"]:
        ids = range(min(dataset.splits[split].records, count - len(labels)))
        for batch in plain_batches(dataset, split, ids, card) if ids else ():
            pixels.append(batch.images)
            for label in batch.labels:
                labels.append(
                    {dataset.classes[i] for i in (np.flatnonzero(label) if label.ndim else [label])}
                )
    return Sample(np.concatenate(pixels), labels)


def compare(original: Runner, exported: Runner, sample: Sample, card: Card) -> dict[str, Any]:
    batches = np.array_split(sample.pixels, -(-len(sample.pixels) // 16))
    with Progress("Checking the export", len(batches)) as progress:
        pairs = [(original(batch), exported(batch)) for batch in progress.counting(batches)]

    def both(name: str) -> list[Array]:
        return [np.concatenate([each[name] for each in side]) for side in zip(*pairs, strict=True)]

    before, after = both("probabilities")

    def chosen(probabilities: Array) -> Array:
        if card.multi_label:
            return np.array([is_present(row, card) for row in probabilities], int)
        return np.asarray(np.arange(len(card.classes)) == probabilities.argmax(1)[:, None], int)

    def accuracy(answers: Array) -> float:
        names = ({card.classes[i] for i in np.flatnonzero(row)} for row in answers)
        return float(np.mean([a == b for a, b in zip(names, sample.labels or (), strict=True)]))

    old, new = chosen(before), chosen(after)
    worth = 2 * before - 1 if card.multi_label else before
    check = {
        "images": len(before),
        "agreement": float((old == new).all(axis=1).mean()),
        "largest_difference": float(np.abs(before - after).max()),
        # What the changed answers cost, if the original's probabilities are true.
        "expected_loss": float(np.abs((worth * (old - new)).sum(axis=1)).mean()),
    }
    if "known" in pairs[0][1]:
        check["original_known"], check["known"] = (float(each.mean()) for each in both("known"))
    if sample.labels:
        check["accuracy"], check["original_accuracy"] = accuracy(new), accuracy(old)
    return check


def latency(exported: Runner, sample: Sample) -> float:
    """The median milliseconds for one image."""
    times = [time.perf_counter()]
    for image in sample.pixels[:15]:
        exported(image[None])
        times.append(time.perf_counter())
    return round(1000 * float(statistics.median(np.diff(times))), 2)
