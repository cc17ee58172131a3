"""What the loop trains: it starts or resumes the state, takes steps, and notices divergence."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from shardline._base.arrays import Array
from shardline._base.console import say
from shardline._model import naming
from shardline._training.backends.base import Devices
from shardline._training.checkpoints import under
from shardline._training.optimization.step import State, Step
from shardline._training.run.failures import DivergedError, misfit
from shardline.loading import Batch

_MOST_FAILED_STEPS = 10  # In a row, under float16.


class Sums(NamedTuple):
    """Over the real images of some steps, on all replicas."""

    images: float = 0.0
    loss: float = 0.0
    correct: float = 0.0
    waited: float = 0.0  # Seconds that this process waited for input.

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*(a + b for a, b in zip(self, other, strict=True)))


class Learner:
    def __init__(
        self, step: Step, hardware: Devices, saved: Mapping[str, Array] | None = None
    ) -> None:
        self._precision = hardware.precision
        self._step = dataclasses.replace(step, scales_loss=self._precision == "float16")
        state = self._step.initial_state()
        if saved is not None:
            state = _resumed(state, saved, step.optimizer.slots)
        self._replicas = hardware.place(self._step, state)
        self._keys = list(state)
        self._weight_keys = self._step.exported_keys()
        self._warned = False
        self.weights = self._replicas.weights
        self.is_between_steps = True  # If not, the devices may hold half a step.

    @property
    def step(self) -> int:
        return self._counter("step")

    @property
    def rate(self) -> float:
        """The learning rate of the last step."""
        return float(self._step.optimizer.rate(self.step - 1))

    def train(self, batches: Iterator[Batch], steps: int) -> Sums:
        """Takes up to the hardware's `steps_per_call` steps on a distributed iterator."""
        self.is_between_steps = False
        totals, waited = self._replicas.run(batches, steps)
        self.is_between_steps = True
        failed = self._step.scales_loss and self._counter("failed_steps")
        if not math.isfinite(totals.loss) or failed >= _MOST_FAILED_STEPS:
            raise DivergedError(self.step, self._precision)
        if totals.overflowed and not self._warned:
            self._warned = True
            say(
                f"warning: the loss overflowed float16 by step {self.step}. Such steps are "
                "skipped. --precision float32 would learn from them"
            )
        return Sums(totals.images, totals.loss, totals.correct, waited)

    def snapshot(self) -> State:
        state = self._replicas.read(self._keys)
        if not all(np.isfinite(value).all() for value in state.values()):
            raise DivergedError(self.step, self._precision)
        return state

    def get_weights(self) -> list[Array]:
        values = self._replicas.read(self._weight_keys)
        return [values[key] for key in self._weight_keys]

    def _counter(self, key: str) -> int:
        return int(self._replicas.read([key])[key])


def _resumed(
    fresh: Mapping[str, Array], saved: Mapping[str, Array], slots: int
) -> dict[str, Array]:
    """A checkpoint's arrays, under the keys of `fresh`."""
    names, saved_names = list(under("weight/", fresh)), list(under("weight/", saved))
    matched = naming.match(saved_names, names)
    if matched is None:
        raise misfit(naming.difference(under("weight/", saved), names))
    source = {key: key for key in fresh}
    for name, saved_name in zip(names, matched, strict=True):
        source[f"weight/{name}"] = f"weight/{saved_name}"
        source[f"average/{name}"] = f"average/{saved_name}"
        source |= {f"slot/{name}/{k}": f"slot/{saved_name}/{k}" for k in range(slots)}

    state = {}
    for key, initial in fresh.items():
        # What a checkpoint lacks starts afresh: a later counter, or slots for a thawed weight.
        state[key] = saved.get(source[key], initial)
        if key.startswith("average/") and source[key] not in saved:
            state[key] = saved[source[key].replace("average/", "weight/", 1)]
        if state[key].shape != initial.shape:
            raise misfit(f"{key} had the shape {state[key].shape}, and now {initial.shape}")
    return state
