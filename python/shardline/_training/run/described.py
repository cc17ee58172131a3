"""What a plan says of its model, before anything is built."""

import dataclasses

import numpy as np

from shardline._base.arrays import Array
from shardline._dataset import Dataset
from shardline._model.card import Card
from shardline._model.dinov2.weights import BACKBONES, queries_from_text
from shardline._training.plan import Plan


def card_of(plan: Plan, dataset: Dataset, pretrained: bool) -> Card:
    options, trained = plan.options, dataset.splits.get("train")
    counts = trained.class_counts if trained else ()
    card = Card(
        options.model,
        pretrained,
        options.size,
        options.eval_crop,
        dataset.classes,
        dataset.multi_label,
        rendering=dataset.rendering,
        untrained=[i for i, count in enumerate(counts) if not count],
    )
    if not (pretrained and card.model in BACKBONES):
        return card
    card = dataclasses.replace(card, revision=BACKBONES[card.model].revision)
    if not plan.found:
        return card
    return dataclasses.replace(card, blocks=plan.found["blocks"], queries=queries_of(plan).shape[2])


def queries_of(plan: Plan) -> Array:
    """Of a pretrained DINOv2. With no search, there is one, which takes the patches' mean."""
    model = plan.options.model
    if not plan.found:
        return np.zeros((1, BACKBONES[model].width, 1), np.float32)
    return queries_from_text(plan.found["queries"], model, len(plan.found["blocks"]))
