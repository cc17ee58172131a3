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
from shardline.training.inputs import Inputs
from shardline.training.learner import Learner
from shardline.training.objective import Objective, prior_logits
from shardline.training.optimizer import Optimizer
from shardline.training.options import Job, Options
from shardline.training.sizes import Size, as_flag


class Model(NamedTuple):
    card: Card
    classifier: Classifier
    weights_from: str  # none, pretrained, or an earlier run's folder.
    in_float32: Callable[[], Classifier]  # Whatever serves it may lack 16-bit floats.
    at_size: Callable[[Size], Classifier]


def build_model(
    job: Job, dataset: Dataset, hardware: Hardware, saved: Mapping[str, Array] | None = None
) -> Model:
    """`saved` is the state of a checkpoint that the run will resume from."""
    options, function = job.options, job.model_function
    origin = options.weights
    if function or models.is_function(options.model):
        available = origin == "pretrained" or (
            origin == "auto"
            and models.declares_pretrained(function or models.import_function(options.model))
        )
    else:
        available = models.has_pretrained_weights(options.model)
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

    def build(precision: str, size: Size = card.size) -> Classifier:
        frozen = options.freeze_backbone or options.head_only
        with tensorflow.seeded(options.seed % 2**32):
            sized = dataclasses.replace(card, size=size)
            built = models.build(sized, options.seed, precision, frozen, builder)
        if dataset.multi_label and (train := dataset.splits.get("train")):
            _start_from_prior(built, prior_logits(options, train.class_counts, train.records))
        if earlier and size == card.size:
            models.inherit(built, card, earlier.card, earlier.weights)
        return built

    classifier = build(hardware.precision)
    is_float32 = hardware.precision == "float32"
    return Model(
        card,
        classifier,
        origin,
        lambda: classifier if is_float32 else build("float32"),
        lambda size: _resized(classifier, card, lambda: build(hardware.precision, size)),
    )


def _start_from_prior(classifier: Classifier, logits: Array) -> None:
    """Unless the model's author has given the bias values of their own."""
    head = (classifier.network.weights[i] for i in classifier.head)
    biases = [
        weight for weight in head if weight.shape == logits.shape and not weight.numpy().any()
    ]
    if biases:
        biases[-1].assign(logits)


def _resized(classifier: Classifier, card: Card, build: Callable[[], Classifier]) -> Classifier:
    """A classifier with the same weights, for images of another size."""
    try:
        other = build()
        weights = classifier.network.get_weights()
        if [w.shape for w in weights] == [w.shape for w in other.network.weights]:
            other.assign(weights)
            return other
    except UsageError:
        pass
    raise UsageError(
        f"{card.model} cannot take that --train-size with the weights that it has at --size. "
        "Leave it out, or choose a convolutional model"
    )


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
    classifier: Classifier,
    options: Options,
    dataset: Dataset,
    hardware: Hardware,
    inputs: Inputs,
    saved: Mapping[str, Array] | None,
    first_release: bool,
) -> Learner:
    """`options` are settled. A run that the `first_release` began keeps its objective."""
    train, records, steps = dataset.splits["train"], inputs.records("train"), inputs.steps_per_epoch
    optimizer, step_size = Optimizer.plan(options, steps), options.batch_size * options.accumulate
    if options.epochs:
        say(
            f"{records:,} images in {len(dataset.classes):,} classes; {steps:,} steps "
            f"of {step_size:,} an epoch; {optimizer.name} at up to {optimizer.peak_rate:.3g}"
        )
    return Learner(
        classifier,
        Objective(
            options, dataset.multi_label, train.class_counts, train.records, not first_release
        ),
        optimizer,
        hardware,
        full_batch=min(step_size, records),
        seed=options.seed,
        saved=saved,
    )


def export_model(
    model: Model, weights: Sequence[Array], temperature: float, folders: Sequence[Folder]
) -> None:
    card = dataclasses.replace(model.card, temperature=temperature)
    export.export(model.in_float32(), weights, card, folders)
