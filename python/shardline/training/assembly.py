"""Puts together the model, the learner and the export that a job asks for."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from shardline._console import say
from shardline._json import unescape
from shardline.dataset import Dataset
from shardline.errors import UsageError
from shardline.training import export, models
from shardline.training.arrays import Array
from shardline.training.backends import tensorflow
from shardline.training.card import Card, find_model
from shardline.training.checkpoints import under
from shardline.training.classifier import Classifier
from shardline.training.exported import Exported
from shardline.training.folders import Folder, open_folder
from shardline.training.hardware import Hardware
from shardline.training.learner import Learner
from shardline.training.objective import Objective
from shardline.training.optimizer import Optimizer
from shardline.training.options import Job
from shardline.training.sizes import as_flag


class Model(NamedTuple):
    card: Card
    classifier: Classifier
    weights_from: str  # none, pretrained, or an earlier run's folder.
    in_float32: Callable[[], Classifier]  # Whatever serves it may lack 16-bit floats.


def build_model(
    job: Job, dataset: Dataset, hardware: Hardware, saved: Mapping[str, Array] | None = None
) -> Model:
    """`saved` is the state of a checkpoint that the run will resume from."""
    options, function = job.options, job.model_function
    origin = options.weights
    available = not function and models.has_pretrained_weights(options.model)
    if origin == "auto":
        origin = "pretrained" if available else "none"
    if origin == "pretrained" and not available:
        raise UsageError(f"{options.model} has no pretrained weights. Leave out --weights")
    say(f"Model: {options.model} at {as_flag(options.size)} px; weights: {origin}")
    card = Card(
        options.model,
        origin == "pretrained",
        options.size,
        options.eval_crop,
        dataset.classes,
        dataset.multi_label,
    )

    earlier = None
    if origin not in ("none", "pretrained"):
        earlier = _earlier_run(origin, job)
        card = dataclasses.replace(card, pretrained=earlier.card.pretrained)
        builder = earlier.builder(card.model, function)
        known = len(set(card.classes) & set(earlier.card.classes))
        say(f"The earlier run knows {known} of these {len(card.classes)} classes")
    elif function:
        builder = models.from_function(function)
    else:
        builder = models.builder_for(card.model, under("weight/", saved or {}))

    def build(precision: str) -> Classifier:
        with tensorflow.seeded(options.seed % 2**32):
            built = models.build(card, options.seed, precision, options.freeze_backbone, builder)
        if earlier:
            models.inherit(built, card, earlier.card, earlier.weights)
        return built

    classifier = build(hardware.precision)
    is_float32 = hardware.precision == "float32"
    return Model(card, classifier, origin, lambda: classifier if is_float32 else build("float32"))


def _earlier_run(output: str, job: Job) -> Exported:
    folder, card = find_model(open_folder(unescape(output)))
    # A function may have moved or be a lambda, so its weights' names and shapes are the check.
    functions = models.is_function(card.model) and (
        job.model_function or models.is_function(job.options.model)
    )
    if not functions and card.model.lower() != job.options.model.lower():
        raise UsageError(f"{folder} holds {card.model}, not {job.options.model}. Leave out --model")
    return Exported(folder, card)


def make_learner(
    model: Model,
    job: Job,
    dataset: Dataset,
    hardware: Hardware,
    steps_per_epoch: int,
    saved: Mapping[str, Array] | None,
    records: int,
) -> Learner:
    """`records` is how many images an epoch has."""
    options, train = job.options, dataset.splits["train"]
    optimizer = Optimizer.plan(options, steps_per_epoch, warm_start=model.weights_from != "none")
    say(
        f"{records:,} images in {len(dataset.classes):,} classes; {steps_per_epoch:,} steps "
        f"of {options.batch_size:,} an epoch; {optimizer.name} at up to {optimizer.peak_rate:.3g}"
    )
    return Learner(
        model.classifier,
        Objective(options, dataset.multi_label, train.class_counts, train.records),
        optimizer,
        hardware,
        full_batch=min(options.batch_size, records),
        seed=options.seed,
        saved=saved,
    )


def export_model(
    model: Model, job: Job, hardware: Hardware, learner: Learner, folders: Sequence[Folder]
) -> None:
    export.export(model.in_float32(), learner.get_weights(), model.card, folders)
