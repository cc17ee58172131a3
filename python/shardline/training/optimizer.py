"""AdamW and SGD as pure functions, and the learning rate over a run.

Keras's optimizers cannot serve: on TensorFlow their `stateless_apply` refuses to run, and `apply`
exchanges gradients by itself. Their SGD also decays weights unlike the published ImageNet recipes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import keras
from keras import ops

from shardline.training.arrays import Tensor
from shardline.training.options import Options

_MOMENTUM = 0.9
_SECOND_MOMENT = 0.999
_EPSILON = 1e-8
_MOST_HEAD_BOOST = 100


@dataclass(frozen=True)
class Optimizer:
    name: str
    peak_rate: float
    head_boost: float  # How many times faster the last layer learns.
    weight_decay: float
    warmup_steps: int
    total_steps: int

    @classmethod
    def plan(cls, options: Options, steps_per_epoch: int, warm_start: bool) -> "Optimizer":
        fine_tuning = warm_start and not options.freeze_backbone
        rate = options.learning_rate
        if rate is None:
            rate = _usual_rate(options, fine_tuning)
        # A new head has far to go, so it keeps up with one on a frozen backbone.
        boost = _head_rate(options) / rate if fine_tuning and rate else 1
        return cls(
            options.optimizer,
            rate,
            min(max(boost, 1), _MOST_HEAD_BOOST),
            options.weight_decay,
            round(options.warmup_epochs * steps_per_epoch),
            options.epochs * steps_per_epoch,
        )

    @property
    def slots(self) -> int:
        """How many arrays it keeps for each weight."""
        return 2 if self.name == "adamw" else 1

    def rate(self, step: Tensor) -> Tensor:
        """A linear rise, then half a cosine. Keras's own rise would waste the first step at 0."""
        step = ops.cast(step, "float32")
        rise = self.peak_rate * ((step + 1) / max(self.warmup_steps, 1))
        fall = keras.optimizers.schedules.CosineDecay(
            float(self.peak_rate), max(self.total_steps - self.warmup_steps, 1)
        )
        return ops.where(step < self.warmup_steps, rise, fall(step - self.warmup_steps))

    def update(
        self,
        weight: Tensor,
        slots: Sequence[Tensor],
        gradient: Tensor,
        rate: Tensor,
        count: Tensor,
        decays: bool = True,
    ) -> list[Tensor]:
        """The new weight, then its new slots. `count` numbers the updates from 1."""
        decay = self.weight_decay if decays and len(weight.shape) > 1 else 0.0
        if self.name == "sgd":
            velocity = _MOMENTUM * slots[0] + gradient + decay * weight
            return [weight - rate * velocity, velocity]
        mean = _MOMENTUM * slots[0] + (1 - _MOMENTUM) * gradient
        square = _SECOND_MOMENT * slots[1] + (1 - _SECOND_MOMENT) * ops.square(gradient)
        step_size = rate * ops.sqrt(1 - _SECOND_MOMENT**count) / (1 - _MOMENTUM**count)
        moved = weight * (1 - rate * decay) - step_size * mean / (ops.sqrt(square) + _EPSILON)
        return [moved, mean, square]


def _usual_rate(options: Options, fine_tuning: bool) -> float:
    if options.freeze_backbone:
        return _head_rate(options)
    if fine_tuning:
        return _scaled(options, sgd=0.01, adamw=1e-3 if options.model == "small" else 2e-4)
    return _scaled(options, sgd=0.1, adamw=5e-3 if options.model == "small" else 1e-3)


def _head_rate(options: Options) -> float:
    return _scaled(options, sgd=0.1, adamw=0.05)


def _scaled(options: Options, sgd: float, adamw: float) -> float:
    if options.optimizer == "sgd":
        return sgd * options.batch_size / 256
    return adamw * math.sqrt(options.batch_size / 64)
