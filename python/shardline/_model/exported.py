"""An earlier run's model, read back for `--weights` and `shardline.load`."""

import functools
from typing import TYPE_CHECKING

import keras
import numpy as np

from shardline._base.arrays import Array, Weights
from shardline._base.errors import ShardlineError, UsageError
from shardline._base.types import ModelFunction
from shardline._model import architecture, models
from shardline._model.architecture import NotRebuiltError
from shardline._model.card import ARCHITECTURE, EXPORT_AGAIN, Card
from shardline._model.classifier import Classifier
from shardline._model.head import SQUASHINGS
from shardline._model.sizes import image_shape
from shardline._model.startup import in_tensorflow
from shardline._storage.folders import Folder

if TYPE_CHECKING:
    import tensorflow as tf

_GIVE_FUNCTION = "Give the function that it was trained from, as model= or --model module:function"


class Exported:
    def __init__(self, folder: Folder, card: Card) -> None:
        self.folder = folder
        self.card = card
        self._architecture = architecture.read(folder)
        values = in_tensorflow(self._saved_weights)
        self.weights: Weights = values
        if self._architecture:
            if len(self._architecture.weights) != len(values):
                raise ShardlineError(
                    f"{folder / ARCHITECTURE} describes another model. {EXPORT_AGAIN}"
                )
            self.weights = dict(zip(self._architecture.weights, values, strict=True))

    def builder(self, model: str | None, function: ModelFunction | None) -> models.Builder:
        """For more training, as the `model` that the user named, if any.

        Code comes before the stored config, which is fixed at float32.
        """
        if function:
            return models.from_function(function)
        try:
            if model:
                return models.builder_for(model, self.weights, download=False)
            return self._builder_of_card()
        except UsageError as error:
            if not self._architecture or model not in (None, self.card.model):
                raise
            return functools.partial(self._build_stored, error)

    def keras_model(self, function: ModelFunction | None) -> keras.Model:
        """From the first source that gives the SavedModel's answers."""
        stored = self._architecture and self._architecture.builder(len(self.card.classes))
        builders: list[models.Builder] = [lambda card: self._builder_of_card()(card)]
        if function:
            builders = [models.from_function(function)]
        elif stored:
            builders.insert(0, stored)

        causes = []
        for builder in builders:
            try:
                classifier = models.build(self.card, seed=0, builder=builder)
                models.inherit(classifier, self.card, self.card, self.weights)
                self._check_agrees(classifier)
            except ShardlineError as error:
                causes.append(error)
            else:
                return classifier.as_keras_model(self.card.size, self.card.temperature)
        message = f"cannot rebuild {self.card.model} from {self.folder}: {causes[0]}"
        if (function or models.is_function(self.card.model)) and _GIVE_FUNCTION not in message:
            message += f". {_GIVE_FUNCTION}"
        raise ShardlineError(message) from causes[0]

    @functools.cached_property
    def _saved_model(self) -> "tf.Module":
        from shardline._model.graph import saved_model  # It loads TensorFlow.

        return saved_model.load(self.folder)

    def _saved_weights(self) -> list[Array]:
        return [weight.numpy() for weight in self._saved_model.weights]

    def _builder_of_card(self) -> models.Builder:
        if models.is_function(self.card.model):
            raise UsageError(
                f"{self.folder} was built by the function {self.card.model}, which is run only if "
                f"you name it. {_GIVE_FUNCTION}"
            )
        return models.builder_for(self.card.model, self.weights, download=False)

    def _build_stored(self, not_found: UsageError, card: Card) -> models.Network:
        assert self._architecture
        try:
            return self._architecture.builder(len(self.card.classes))(card)
        except NotRebuiltError as error:
            raise UsageError(
                f"cannot rebuild {card.model} from {self.folder}: {error}. {_GIVE_FUNCTION}"
            ) from not_found

    def _check_agrees(self, classifier: Classifier) -> None:
        shape = (1, *image_shape(self.card.size))
        image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        expected = self._saved_model.logits(image).numpy() * self.card.temperature
        logits = classifier.infer(classifier.network.get_weights(), image)
        # The first release left some final squashings in what it took for logits.
        answers = [logits, *(squash(logits) for squash in SQUASHINGS if not self._architecture)]
        tolerance = 1e-3 * (1 + np.abs(expected).max())
        if not any(np.allclose(answer, expected, atol=tolerance) for answer in answers):
            raise NotRebuiltError("it does not give the SavedModel's answers")
