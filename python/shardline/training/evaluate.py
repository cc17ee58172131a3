"""`shardline evaluate`: the exported model on any dataset with its classes."""

from typing import Any

import numpy as np

import shardline
from shardline._console import printable
from shardline._json import unescape
from shardline.dataset import Dataset
from shardline.errors import ShardlineError
from shardline.job import Result
from shardline.training.card import Card, find_model
from shardline.training.folders import open_folder
from shardline.training.metrics import Tally, summary_table
from shardline.training.sizes import sides
from shardline.training.startup import load_tensorflow


def run(description: dict[str, Any]) -> Result:
    folder, card = find_model(open_folder(unescape(description["output"])))
    dataset = shardline.open(unescape(description["dataset"]))
    splits = _choose_splits(dataset, description["split"])
    model_ids = _match_classes(dataset, card)

    load_tensorflow()
    from shardline.training import export

    model = export.load(folder)
    metrics = {}
    for split in splits:
        tally = Tally(card.classes, card.multi_label)
        for batch in dataset.batches(
            split,
            batch_size=description["batch_size"],
            size=sides(card.size),
            training=False,
            eval_crop=card.eval_crop,
        ):
            labels = _as_model_labels(batch.labels[batch.mask], model_ids, card)
            tally.add(model.logits(batch.images[batch.mask]).numpy(), labels, batch.ids[batch.mask])
        metrics[split] = tally.to_json()
    return Result(metrics, summary_table(metrics))


def _choose_splits(dataset: Dataset, wanted: str) -> list[str]:
    if wanted and wanted not in dataset.splits:
        raise ShardlineError(
            f"{dataset.path} has no {wanted} split. Choose from: {', '.join(dataset.splits)}"
        )
    return [wanted] if wanted else [s for s in dataset.splits if s != "train"] or ["train"]


def _match_classes(dataset: Dataset, card: Card) -> Any:
    """The model's id for each of the dataset's classes."""
    ids = {name: i for i, name in enumerate(card.classes)}
    if unknown := [printable(name) for name in dataset.classes if name not in ids]:
        raise ShardlineError(
            f"{dataset.path} has classes that the model never learnt: {', '.join(unknown[:5])}"
            f"{' and more' if len(unknown) > 5 else ''}. Pack it without them, or train on them"
        )
    if dataset.multi_label and not card.multi_label:
        raise ShardlineError(
            f"{dataset.path} has several labels an image, but the model gives one. "
            "Train a model on multi-label data"
        )
    return np.array([ids[name] for name in dataset.classes])


def _as_model_labels(labels: Any, model_ids: Any, card: Card) -> Any:
    if not card.multi_label:
        return model_ids[labels]
    hot = np.zeros((len(labels), len(card.classes)), bool)
    hot[:, model_ids] = labels if labels.ndim == 2 else labels[:, None] == np.arange(len(model_ids))
    return hot
