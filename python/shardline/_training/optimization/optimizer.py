"""AdamW and SGD as pure functions, and the learning rate over a run.

Keras's optimizers cannot serve: on TensorFlow their `stateless_apply` refuses to run, and `apply`
exchanges gradients by itself. Their SGD also decays weights unlike the published ImageNet recipes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import keras
from keras import ops

from shardline._base.arrays import Tensor
from shardline._training.plan import Options

_MOMENTUM = 0.9
_SECOND_MOMENT = 0.999
_EPSILON = 1e-8


@dataclass(frozen=True)
class Optimizer:
    name: str
    peak_rate: float
    head_boost: float  # How many times faster the last layer learns.
    weight_decay: float
    warmup_steps: int
    total_steps: int
    layer_decay: float = 1.0
    clip_norm: float = 0.0
    ema: float = 0.0
    accumulate: int = 1

    @classmethod
    def plan(cls, options: Options, steps_per_epoch: int) -> "Optimizer":
        """`options` are settled."""
        rate = options.learning_rate or 0.0
        return cls(
            options.optimizer,
            rate,
            (options.head_learning_rate or 0.0) / rate if rate else 1,
            options.weight_decay,
            round(options.warmup_epochs * steps_per_epoch),
            options.epochs * steps_per_epoch,
            options.layer_decay or 1.0,
            options.clip_norm or 0.0,
            options.ema,
            options.accumulate,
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

    def clipping(self, gradients: Sequence[Tensor]) -> Tensor:
        """The factor that brings their joint norm within the limit."""
        norm = ops.sqrt(sum(ops.sum(ops.square(gradient)) for gradient in gradients))
        return self.clip_norm / ops.maximum(norm, self.clip_norm)

    def average(self, average: Tensor, weight: Tensor, count: Tensor) -> Tensor:
        """The decay rises to `ema`, so that the first weights are soon forgotten."""
        return weight + ops.minimum(self.ema, count / (count + 9)) * (average - weight)

    def update(
        self,
        weight: Tensor,
        slots: Sequence[Tensor],
        gradient: Tensor,
        rate: Tensor,
        count: Tensor,
        decays: float = 1.0,
    ) -> list[Tensor]:
        """The new weight, then its new slots. `count` numbers the updates from 1.

        `decays` is the share of the weight decay that applies.
        """
        decay = self.weight_decay * decays if len(weight.shape) > 1 else 0.0
        if self.name == "sgd":
            velocity = _MOMENTUM * slots[0] + gradient + decay * weight
            return [weight - rate * velocity, velocity]
        mean = _MOMENTUM * slots[0] + (1 - _MOMENTUM) * gradient
        square = _SECOND_MOMENT * slots[1] + (1 - _SECOND_MOMENT) * ops.square(gradient)
        step_size = rate * ops.sqrt(1 - _SECOND_MOMENT**count) / (1 - _MOMENTUM**count)
        moved = weight * (1 - rate * decay) - step_size * mean / (ops.sqrt(square) + _EPSILON)
        return [moved, mean, square]
