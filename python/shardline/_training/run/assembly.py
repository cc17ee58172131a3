"""Puts together the model and the learner that a plan asks for."""

import dataclasses
import functools
import importlib.util
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from shardline._base.arrays import Array
from shardline._base.console import say
from shardline._base.errors import ShardlineError, UsageError, root_cause
from shardline._base.progress import Progress
from shardline._dataset import Dataset
from shardline._model import models, presets
from shardline._model.card import Card, read_card
from shardline._model.classifier import Classifier
from shardline._model.dinov2 import on_keras
from shardline._model.dinov2.network import named_queries
from shardline._model.exported import Exported
from shardline._model.sizes import Size, image_shape
from shardline._model.startup import in_tensorflow, loaded_backend
from shardline._storage.folders import open_folder
from shardline._training import backends
from shardline._training.checkpoints import under
from shardline._training.optimization.objective import Objective, prior_logits
from shardline._training.optimization.optimizer import Optimizer
from shardline._training.optimization.step import Step
from shardline._training.plan import Options, Plan
from shardline._training.run.described import card_of, queries_of
from shardline._training.run.inputs import Inputs


class Built(NamedTuple):
    card: Card
    classifier: Classifier
    weights_from: str  # none, pretrained, or an earlier run's folder.
    precision: str
    build: Callable[[str, Size], Classifier]

    def to_train(self, options: Options) -> Classifier:
        """It takes the same weights as `classifier`."""
        classifier, size = self.classifier, options.train_size
        if size:
            classifier = _resized(classifier, self.card, lambda: self.build(self.precision, size))
        if options.batch_statistics == "keep":
            classifier = classifier.keeping_statistics()
        return classifier.tuning(options.tune)


def build_model(
    plan: Plan, dataset: Dataset, precision: str, saved: Mapping[str, Array] | None = None
) -> Built:
    """`saved` is the state of a checkpoint that the run will resume from."""
    options, function = plan.options, plan.model_function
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
    card, trained = card_of(plan, dataset, origin == "pretrained"), dataset.splits.get("train")
    queries, earlier = queries_of(plan) if card.queries else None, None
    if origin not in ("none", "pretrained"):
        earlier = _earlier_run(plan)
        kept = ("pretrained", "revision", "blocks", "queries")
        card = dataclasses.replace(card, **{name: getattr(earlier.card, name) for name in kept})
        builder = earlier.builder(None if plan.inherits_model else card.model, function)
        known = len(set(card.classes) & set(earlier.card.classes))
        say(f"The earlier run knows {known} of these {len(card.classes)} classes")
    elif function:
        builder = models.from_function(function)
    else:
        builder = models.builder_for(card.model, under("weight/", saved or {}))

    def build(precision: str, size: Size) -> Classifier:
        frozen = options.freeze_backbone or options.head_only
        with backends.current().seeded(options.seed % 2**32):
            sized = dataclasses.replace(card, size=size)
            built = models.build(sized, options.seed, precision, frozen, builder)
        if queries is not None:
            on_keras.assign(built.network, named_queries(queries))
        if dataset.multi_label and trained:
            _start_from_prior(built, prior_logits(options, trained.class_counts, trained.records))
        if earlier and size == card.size:
            models.inherit(built, card, earlier.card, earlier.weights)
        return built

    classifier = checked(card, lambda: build(precision, card.size))
    if origin == "pretrained" and not card.revision:
        card = dataclasses.replace(card, revision=presets.revision_of(card.model))
    return Built(card, classifier, origin, precision, build)


def checked(card: Card, build: Callable[[], Classifier]) -> Classifier:
    """On JAX, traces a model of the user's. TensorFlow's ops only fail then, and in many ways."""
    if loaded_backend() != "jax" or not models.is_function(card.model):
        return build()
    import jax

    try:
        classifier = build()
        pixels, key = np.zeros((1, *image_shape(card.size)), np.uint8), np.zeros(2, np.int32)
        jax.eval_shape(classifier.train, classifier.network.get_weights(), pixels, key)
    except Exception as error:
        raise UsageError(
            f"{card.model} fails on JAX: {root_cause(error)}. If it uses TensorFlow's own ops, "
            "take --backend tensorflow, or write them with keras.ops"
        ) from error
    return classifier


def start_as_on_tensorflow(model: Built, plan: Plan, dataset: Dataset) -> None:
    """Gives a model on JAX the first weights that TensorFlow draws from the same seed.

    That also shows, before any training, that TensorFlow will be able to export it.
    """
    if not importlib.util.find_spec("tensorflow"):
        say("warning: TensorFlow is not installed, so this run will end without an exported model")
        return
    first_weights = functools.partial(_first_weights, plan.for_another_process(), dataset)
    try:
        with Progress("Drawing the first weights on TensorFlow"):
            weights = model.classifier.in_order(in_tensorflow(first_weights))
        if weights is None:
            raise ShardlineError("it has other weights there")
    except (RuntimeError, ShardlineError) as error:
        raise UsageError(
            f"TensorFlow cannot build {model.card.model}, and so could not export it. Write it "
            f"with keras.ops alone. The cause: {error}"
        ) from error
    model.classifier.assign(weights)


def _first_weights(plan: Plan, dataset: Dataset) -> dict[str, Array]:
    built = build_model(plan, dataset, "float32").classifier
    return dict(zip(built.names, built.network.get_weights(), strict=True))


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


def _earlier_run(plan: Plan) -> Exported:
    folder = open_folder(plan.earlier_model)
    card = read_card(folder)
    say(f"Starting from {folder}")
    # A function may have moved or be a lambda, so its weights' names and shapes are the check.
    functions = models.is_function(card.model) and (
        plan.model_function or models.is_function(plan.options.model)
    )
    if not functions and card.model.lower() != plan.options.model.lower():
        raise UsageError(
            f"{folder} holds {card.model}, not {plan.options.model}. Leave out --model"
        )
    return Exported(folder, card)


def make_step(
    classifier: Classifier,
    options: Options,
    dataset: Dataset,
    inputs: Inputs,
    first_release: bool = False,
) -> Step:
    """`options` are settled. A run that the `first_release` began keeps its objective."""
    train, records, steps = dataset.splits["train"], inputs.records("train"), inputs.steps_per_epoch
    optimizer, step_size = Optimizer.plan(options, steps), options.batch_size * options.accumulate
    say(
        f"{records:,} images in {len(dataset.classes):,} classes; {steps:,} steps "
        f"of {step_size:,} an epoch; {optimizer.name} at up to {optimizer.peak_rate:.3g}"
    )
    objective = Objective(
        options, dataset.multi_label, train.class_counts, train.records, not first_release
    )
    return Step(classifier, objective, optimizer, min(step_size, records), options.seed)
