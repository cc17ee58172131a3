"""`shardline evaluate`: the exported model on any dataset with its classes."""

import contextlib
import shutil
from collections.abc import Iterator
from typing import Any

import numpy as np

from shardline._base.arrays import Array
from shardline._base.console import printable
from shardline._base.errors import ShardlineError, UsageError, did_you_mean
from shardline._base.escapes import unescape
from shardline._base.progress import Progress
from shardline._dataset import Dataset
from shardline._engine import Outcome
from shardline._model.card import Card, read_card
from shardline._serving.evaluation.per_image import ImageScores, answer_file, slices_table
from shardline._serving.network import load_network
from shardline._storage.folders import Folder, open_folder
from shardline._trained_on import TrainedOn
from shardline._training.evaluation.metrics import Tally, are_enough, summary_table
from shardline._training.features.inputs import plain_batches


def run(description: dict[str, Any]) -> Outcome:
    with scored_images(description) as dataset:
        folder = open_folder(unescape(description["output"]))
        card = read_card(folder)
        assert dataset
        return _evaluate(description, folder, card, dataset)


@contextlib.contextmanager
def scored_images(description: dict[str, Any]) -> Iterator[Dataset | None]:
    """The job's dataset. The engine may have packed it for this job alone."""
    path = unescape(description.get("dataset", ""))
    try:
        yield Dataset(path) if path else None
    except ShardlineError as error:  # The user knows it by the source's name.
        if description.get("temporary"):
            error.args = (str(error).replace(path, unescape(description["source"])),)
        raise
    finally:
        if description.get("temporary"):
            shutil.rmtree(path, ignore_errors=True)


def _evaluate(description: dict[str, Any], folder: Folder, card: Card, dataset: Dataset) -> Outcome:
    splits = _choose_splits(dataset, description["split"])
    model_ids = _match_classes(dataset, card)
    by = unescape(description.get("by", ""))
    values = {split: _column(dataset, split, by) for split in splits if by}
    held_out = description["split"] != "train"
    memory = TrainedOn.of_model(str(folder)) if held_out else None
    seen = memory.seen_in(dataset, splits) if memory else {}
    if len(trained := seen.get("train", ())) and not are_enough(
        dataset.splits["train"].records - len(trained), len(trained)
    ):
        del seen["train"]  # These are its training images, as the split's name says.

    network = load_network(folder, card)
    metrics, text = {}, ""
    with answer_file(unescape(description.get("per_image", "")), card) as write_answers:
        for split in splits:
            tally = Tally(card.classes, card.multi_label, 1.0, card.thresholds, seen.get(split))
            scores = ImageScores(card, dataset.splits[split].records)
            scores.seen[seen.get(split, [])] = True
            names = dataset.filenames(split) if write_answers else []
            batches = plain_batches(dataset, split, None, card, 0, description["batch_size"])
            with Progress(f"Scoring {split}", len(batches)) as progress:
                for images, labels, _, ids in progress.counting(batches):
                    logits, labels = network(images), _as_model_labels(labels, model_ids, card)
                    tally.add(logits, labels, ids)
                    scores.add(logits, labels, ids)
                    if write_answers:
                        marks = np.stack([scores.right[ids], scores.seen[ids]], axis=1)
                        write_answers(split, [names[i] for i in ids], logits, labels, marks)
            metrics[split] = tally.to_json()
            if held_out and not memory:
                metrics[split]["seen"] = None
            if card.thresholds and tally.has_enough:
                metrics[split]["f1_at_thresholds"] = metrics[split]["f1"]
            if by and tally.has_enough:
                metrics[split]["slices"] = scores.by(values[split])
                text += slices_table(f"{split}, by {by}", metrics[split]["slices"])
    return Outcome(metrics, summary_table(metrics) + text)


def _column(dataset: Dataset, split: str, name: str) -> Array:
    columns = dataset.columns(split)
    if name not in columns:
        there = (
            f"It has {', '.join(columns)}{did_you_mean(name, columns)}"
            if columns
            else f"Pack it with --keep-columns {name}"
        )
        raise UsageError(f"the {split} split of {dataset.path} has no column '{name}'. {there}")
    return np.asarray(columns[name])


def _choose_splits(dataset: Dataset, wanted: str) -> list[str]:
    if wanted and wanted not in dataset.splits:
        raise ShardlineError(
            f"{dataset.path} has no {wanted} split. Choose from: {', '.join(dataset.splits)}"
        )
    return [wanted] if wanted else [s for s in dataset.splits if s != "train"] or ["train"]


def _match_classes(dataset: Dataset, card: Card) -> Array:
    """The model's id for each of the dataset's classes."""
    ids = {name: i for i, name in enumerate(card.classes)}
    if unknown := [printable(name) for name in dataset.classes if name not in ids]:
        raise ShardlineError(
            f"{dataset.path} has classes that the model never learnt: {', '.join(unknown[:5])}"
            f"{' and more' if len(unknown) > 5 else ''}. Leave them out, or train on them"
        )
    if dataset.multi_label and not card.multi_label:
        raise ShardlineError(
            f"{dataset.path} has several labels an image, but the model gives one. "
            "Train a model on multi-label data"
        )
    return np.array([ids[name] for name in dataset.classes])


def _as_model_labels(labels: Array, model_ids: Array, card: Card) -> Array:
    if not card.multi_label:
        return np.asarray(model_ids[labels])
    hot = np.zeros((len(labels), len(card.classes)), bool)
    hot[:, model_ids] = labels if labels.ndim == 2 else labels[:, None] == np.arange(len(model_ids))
    return hot
