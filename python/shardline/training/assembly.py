"""Puts together the model, the learner and the export that a job asks for."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from shardline._json import unescape
from shardline.dataset import Dataset
from shardline.errors import UsageError
from shardline.training import export, models
from shardline.training.card import Card, find_model
from shardline.training.classifier import Classifier
from shardline.training.console import say
from shardline.training.folders import Folder, open_folder
from shardline.training.hardware import Hardware
from shardline.training.learner import Learner
from shardline.training.objective import Objective
from shardline.training.optimizer import Optimizer
from shardline.training.options import Job


class Model(NamedTuple):
    card: Card
    classifier: Classifier
    weights_from: str  # none, pretrained, or an earlier run's folder.


def build_model(job: Job, dataset: Dataset, hardware: Hardware) -> Model:
    options = job.options
    origin, available = options.weights, models.has_pretrained_weights(options.model)
    if origin == "auto":
        origin = "pretrained" if available else "none"
    if origin == "pretrained" and not available:
        raise UsageError(f"{options.model} has no pretrained weights. Leave out --weights")
    say(f"Model: {options.model} at {options.size} px; weights: {origin}")
    card = Card(
        options.model,
        origin == "pretrained",
        options.size,
        options.eval_crop,
        dataset.classes,
        dataset.multi_label,
    )
    build = functools.partial(
        models.build,
        seed=options.seed,
        precision=hardware.precision,
        frozen=options.freeze_backbone,
    )
    if origin in ("none", "pretrained"):
        return Model(card, build(card), origin)

    folder, earlier = find_model(open_folder(unescape(origin)))
    if earlier.model.lower() != card.model.lower():
        raise UsageError(f"{folder} holds {earlier.model}, not {card.model}. Leave out --model")
    card = dataclasses.replace(card, pretrained=earlier.pretrained)
    classifier = build(card)
    weights = [weight.numpy() for weight in export.load(folder).weights]
    kept = models.inherit(classifier, card, earlier, weights)
    say(f"The earlier run knows {kept} of these {len(card.classes)} classes")
    return Model(card, classifier, origin)


def make_learner(
    model: Model,
    job: Job,
    dataset: Dataset,
    hardware: Hardware,
    steps_per_epoch: int,
    saved: Mapping[str, Any] | None,
) -> Learner:
    options, train = job.options, dataset.splits["train"]
    optimizer = Optimizer.plan(options, steps_per_epoch, warm_start=model.weights_from != "none")
    say(
        f"{train.records:,} images in {len(dataset.classes):,} classes; {steps_per_epoch:,} steps "
        f"of {options.batch_size:,} an epoch; {optimizer.name} at up to {optimizer.peak_rate:.3g}"
    )
    return Learner(
        model.classifier,
        Objective(options, dataset.multi_label, train.class_counts, train.records),
        optimizer,
        hardware,
        full_batch=min(options.batch_size, train.records),
        seed=options.seed,
        saved=saved,
    )


def export_model(
    model: Model, job: Job, hardware: Hardware, learner: Learner, folders: Sequence[Folder]
) -> None:
    classifier = model.classifier
    if hardware.precision != "float32":  # Whatever serves it may lack 16-bit floats.
        classifier = models.build(model.card, job.options.seed)
    export.export(classifier, learner.get_weights(), model.card, folders)
