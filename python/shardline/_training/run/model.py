"""A run's model. A pretrained DINOv2 is only its weights, until some work needs Keras."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from shardline._base.arrays import Array, Tensor, Weights
from shardline._base.console import say
from shardline._dataset import Dataset
from shardline._model import startup
from shardline._model.dinov2 import network
from shardline._model.dinov2.weights import BACKBONES, BLOCKS, HEAD_BIAS, HEAD_KERNEL, pretrained
from shardline._model.sizes import as_flag
from shardline._training.backends.base import Devices
from shardline._training.evaluation.evaluator import Evaluator
from shardline._training.plan import Plan
from shardline._training.run.described import card_of, queries_of
from shardline._training.run.failures import misfit

if TYPE_CHECKING:
    from shardline._training.features.linear_head import LinearHead
    from shardline._training.run.assembly import Built


class Model:
    def __init__(
        self,
        plan: Plan,
        dataset: Dataset,
        devices: Devices,
        saved: Mapping[str, Array] | None = None,
    ) -> None:
        """`saved` is the state of a checkpoint that the run will resume from."""
        self._plan, self._dataset, self._devices, self._saved = plan, dataset, devices, saved
        self._published: dict[str, Array] = {}
        if plan.options.model in BACKBONES and plan.options.weights in ("auto", "pretrained"):
            self.card, self.weights_from = card_of(plan, dataset, True), "pretrained"
            self._published = self._published_weights()
        else:
            self.card, self.weights_from = self.built.card, self.built.weights_from

    @functools.cached_property
    def built(self) -> "Built":
        startup.load(self._devices.backend)
        from shardline._training.run import assembly

        with self._devices.on_this_machine():
            precision = self._devices.precision
            return assembly.build_model(self._plan, self._dataset, precision, self._saved)

    @functools.cached_property
    def linear_head(self) -> "LinearHead | None":
        classifier = self.built.classifier
        from shardline._training.features.linear_head import LinearHead

        return LinearHead.find(classifier, self.card.size)

    def announce(self) -> None:
        size = as_flag(self.card.size)
        say(f"Model: {self.card.model} at {size} px; weights: {self.weights_from}")

    def weights(self) -> dict[str, Array]:
        """Those that it starts with, by name."""
        if self._published:
            return dict(self._published)
        classifier = self.built.classifier
        return dict(zip(classifier.names, classifier.network.get_weights(), strict=True))

    def named(self, saved: Weights) -> dict[str, Array]:
        """A checkpoint's weights, under the names that they have here."""
        if isinstance(saved, Mapping) and saved.keys() == self._published.keys():
            return dict(saved)
        classifier = self.built.classifier
        if (weights := classifier.in_order(saved)) is None:
            from shardline._model import naming

            raise misfit(naming.difference(saved, classifier.names))
        return dict(zip(classifier.names, weights, strict=True))

    def placed(self, weights: Mapping[str, Array]) -> list[Tensor]:
        """On the devices, in Keras's order. Among workers, the chief's values win."""
        return self._devices.replicate([weights[name] for name in self.built.classifier.names])

    def evaluator(self, weights: Mapping[str, Array]) -> Evaluator:
        return Evaluator(self.built.classifier, self.placed(weights), self._devices)

    def embedder(self, weights: Mapping[str, Array]) -> Evaluator:
        classifier = self.built.classifier.with_embeddings()
        return Evaluator(classifier, self.placed(weights), self._devices)

    def _published_weights(self) -> dict[str, Array]:
        card, queries = self.card, queries_of(self._plan)
        blocks, width, count = queries.shape
        return {
            **pretrained(card.model, card.size, card.blocks or [BLOCKS]),
            **network.named_queries(queries),
            HEAD_KERNEL: np.zeros((blocks * (count + 1) * width, len(card.classes)), np.float32),
            HEAD_BIAS: np.zeros(len(card.classes), np.float32),
        }
