"""Whether an export gives the original's answers."""

import itertools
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
        pairs = (
            pair
            for batch in progress.counting(batches)
            for pair in zip(_rows(original(batch)), _rows(exported(batch)), strict=True)
        )
        truths = sample.labels or itertools.repeat(None, len(sample.pixels))
        images = [_figures(*pair, truth, card) for pair, truth in zip(pairs, truths, strict=True)]
    figures = {name: np.array([image[name] for image in images]) for name in images[0]}
    return {name: float(each.mean()) for name, each in figures.items()} | {
        "images": len(images),
        "largest_difference": float(figures["largest_difference"].max()),
    }


def _rows(verdicts: Mapping[str, Array]) -> list[dict[str, Array]]:
    columns = map(np.asarray, verdicts.values())
    return [dict(zip(verdicts, row, strict=True)) for row in zip(*columns, strict=True)]


def _figures(
    original: Mapping[str, Array], exported: Mapping[str, Array], truth: set[str] | None, card: Card
) -> dict[str, Any]:
    """For one image."""
    before, after = original["probabilities"], exported["probabilities"]
    old, new = (
        np.flatnonzero(is_present(each, card)) if card.multi_label else [each.argmax()]
        for each in (before, after)
    )
    worth = 2 * (before - (card.thresholds or 0.5)) if card.multi_label else before
    figures = {
        "agreement": np.array_equal(old, new),
        "largest_difference": np.abs(before - after).max(),
        "expected_loss": worth[old].sum() - worth[new].sum(),  # How sure the original was.
    }
    if "known" in exported:
        figures["original_known"], figures["known"] = original["known"], exported["known"]
    if truth is not None:
        for name, chosen in (("accuracy", new), ("original_accuracy", old)):
            figures[name] = {card.classes[i] for i in chosen} == truth
    return figures


def latency(exported: Runner, sample: Sample) -> float:
    """The median milliseconds for one image."""
    times = [time.perf_counter()]
    for image in sample.pixels[:15]:
        exported(image[None])
        times.append(time.perf_counter())
    return round(1000 * float(statistics.median(np.diff(times))), 2)
