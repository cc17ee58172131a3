"""The arithmetic of a training step, as pure functions over `keras.ops`.

A backend holds the state, and on each replica runs `gradients`, sums the first of its results over
the replicas, and runs `apply`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from keras import ops

from shardline._base.arrays import Array, Tensor
from shardline._model import rng
from shardline._model.classifier import Classifier, Forward
from shardline._training.optimization.objective import Objective
from shardline._training.optimization.optimizer import Optimizer
from shardline.loading import Batch

# weight/NAME, slot/NAME/K, average/NAME, and the counters in `Step.initial_state`.
State = dict[str, Tensor]

Aux = tuple[Forward, Tensor]  # Beside the mean loss: the forward pass, and each image's loss.
Loss = Callable[[State], tuple[Tensor, Aux]]
Grad = Callable[[Loss], Callable[[State], tuple[State, Aux]]]  # As `jax.grad(..., has_aux=True)`.

Carry = tuple[State, State]  # As `Step.gradients` returns.
# As `jax.lax.fori_loop`. One turn must end before the next starts, or memory is not saved.
Loop = Callable[[int, int, Callable[[Tensor, Carry], Carry], Carry], Carry]

_FIRST_LOSS_SCALE = 2.0**15
_LEAST_LOSS_SCALE = 2.0**-14
_STEPS_BEFORE_DOUBLING = 2000


class Totals(NamedTuple):
    """Over the real images of a step. They travel as one vector."""

    images: Tensor
    loss: Tensor
    correct: Tensor
    overflowed: Tensor  # Images whose loss was not finite in float16.


@dataclass(frozen=True)
class Step:
    classifier: Classifier
    objective: Objective
    optimizer: Optimizer
    full_batch: int  # How many real images a step has when the data does not run out.
    seed: int
    scales_loss: bool = False  # For float16.

    def initial_state(self) -> dict[str, Array]:
        weights = self.classifier.network.get_weights()
        state = {self._key(i): weight for i, weight in enumerate(weights)}
        for i in self.classifier.trainable:
            state |= {key: np.zeros_like(weights[i]) for key in self._slot_keys(i)}
        state |= {self._average_key(i): weights[i] for i in self._averaged()}
        counters = {
            "step": np.int64(0),
            "updates": np.int64(0),  # Steps, less those skipped for an overflow.
            "averaged_images": np.float32(0),
            "loss_scale": np.float32(_FIRST_LOSS_SCALE),
            "steps_at_scale": np.int64(0),
            "failed_steps": np.int64(0),  # In a row, skipped for what no loss scale can mend.
        }
        return state | {key: np.asarray(value) for key, value in counters.items()}

    def weights(self, state: Mapping[str, Tensor]) -> list[Tensor]:
        """In the order that the classifier takes them."""
        return [state[self._key(i)] for i in range(len(self.classifier.names))]

    def exported_keys(self) -> list[str]:
        """Of the weights that are validated and exported, in the classifier's order."""
        averaged = set(self._averaged())
        positions = range(len(self.classifier.names))
        return [self._average_key(i) if i in averaged else self._key(i) for i in positions]

    def accumulated_gradients(
        self, grad: Grad, loop: Loop, state: State, batch: Batch, draw: Tensor
    ) -> tuple[State, State]:
        """`gradients`, for a batch that goes through the model in `accumulate` parts."""
        parts = self.optimizer.accumulate
        if parts == 1:
            return self.gradients(grad, state, batch, draw)
        stacked = [ops.reshape(field, (parts, -1, *field.shape[1:])) for field in batch]

        def add_part(number: Tensor, so_far: Carry) -> Carry:
            sums, own = so_far
            part = Batch(*(ops.take(field, number, axis=0) for field in stacked))
            shared, updates = self.gradients(grad, state | own, part, draw * parts + number)
            own = {key: ops.cast(updates.get(key, old), old.dtype) for key, old in own.items()}
            return {key: sums[key] + shared[key] for key in sums}, own

        summed = {*self.classifier.trainable, *self.classifier.statistics}
        sums = {self._key(i): ops.zeros_like(state[self._key(i)]) for i in summed}
        sums["totals"] = ops.zeros((len(Totals._fields),), "float32")
        others = (self._key(i) for i in range(len(self.classifier.names)) if i not in summed)
        return loop(0, parts, add_part, (sums, {key: state[key] for key in others}))

    def gradients(
        self, grad: Grad, state: State, batch: Batch, draw: Tensor
    ) -> tuple[State, State]:
        """What is summed over the replicas, and what the model updates on each by itself.

        `draw` is an int32 that differs for each step and replica.
        """
        seed = ops.convert_to_tensor(self.seed % 2**31, "int32")
        mixing_key, model_key = rng.split(ops.stack([seed, draw]))
        images, targets = self.objective.examples(batch, mixing_key)
        real = ops.cast(batch.mask, "float32")
        count = ops.sum(real)

        def loss(trainable: State) -> tuple[Tensor, Aux]:
            forward = self.classifier.train(self.weights(state | trainable), images, model_key)
            losses = self.objective.losses(forward.logits, targets)
            # A fixed divisor: an epoch's short last batch moves the weights that much less.
            mean = ops.sum(real * (self.objective.scale * losses + forward.penalty))
            mean /= self.full_batch
            losses += forward.penalty
            return mean * state["loss_scale"] if self.scales_loss else mean, (forward, losses)

        keys = map(self._key, self.classifier.trainable)
        shared, (forward, losses) = grad(loss)({key: state[key] for key in keys})
        own = {self._key(i): value for i, value in forward.updates.items()}
        for key in map(self._key, self.classifier.statistics):
            shared[key] = count * own.pop(key, state[key])
        shared["totals"] = ops.stack(list(self._totals(forward.logits, targets, losses, real)))
        return shared, own

    def apply(self, state: State, shared: State, own: State) -> State:
        """The entries of the state that change."""
        totals = Totals(*ops.unstack(shared["totals"], len(Totals._fields)))
        new = own | self._apply_gradients(state, shared)
        new |= self._average_statistics(state, shared, totals.images)
        count = ops.cast(new["updates"], "float32")
        for i in self._averaged():
            key = self._average_key(i)
            new[key] = self.optimizer.average(state[key], new[self._key(i)], count)
        if self.scales_loss:
            # Judged after the sum, so that every replica sees an overflow on any of them.
            finite = ops.all(ops.stack([ops.all(ops.isfinite(x)) for x in shared.values()]))
            finite_loss = totals.overflowed <= 0
            new = {key: ops.where(finite & finite_loss, new[key], state[key]) for key in new}
            new |= _next_loss_scale(state, finite, finite_loss)
        return new | {"step": state["step"] + 1}

    def _totals(self, logits: Tensor, targets: Tensor, losses: Tensor, real: Tensor) -> Totals:
        count = ops.sum(real)
        correct = ops.sum(real * self.objective.credit(logits, targets))
        if not self.scales_loss:
            return Totals(count, ops.sum(real * losses), correct, ops.zeros((), "float32"))
        # The run goes on, so the images with a finite loss stand for the others.
        finite = ops.isfinite(losses)
        known = ops.sum(ops.where(finite, real, 0.0))
        loss = ops.sum(ops.where(finite, real * losses, 0.0)) * (count / ops.maximum(known, 1.0))
        return Totals(count, loss, correct, count - known)

    def _apply_gradients(self, state: State, gradients: State) -> State:
        classifier, optimizer = self.classifier, self.optimizer
        new = {"updates": state["updates"] + 1}
        count = ops.cast(new["updates"], "float32")
        rate = optimizer.rate(state["step"])
        gradients = {key: gradients[key] for key in map(self._key, classifier.trainable)}
        if self.scales_loss:
            gradients = {key: value / state["loss_scale"] for key, value in gradients.items()}
        if optimizer.clip_norm:
            factor = optimizer.clipping(list(gradients.values()))
            gradients = {key: value * factor for key, value in gradients.items()}
        for i, depth in classifier.depths().items():
            key, slot_keys = self._key(i), self._slot_keys(i)
            boost = optimizer.head_boost if i in classifier.head else optimizer.layer_decay**depth
            weight, *slots = optimizer.update(
                state[key],
                [state[slot] for slot in slot_keys],
                gradients[key],
                rate * boost,
                count,
                classifier.decays(i) / max(boost, 1),  # A faster head does not shrink faster.
            )
            new[key] = classifier.constrain(i, weight)
            new.update(zip(slot_keys, slots, strict=True))
        return new

    def _average_statistics(self, state: State, sums: State, images: Tensor) -> State:
        """Averages batch statistics over the last tenth of the steps so far, and 100 at most.

        With a fixed momentum, a short run would end with much of their initial values in them.
        """
        step = ops.cast(state["step"], "float32")
        past = state["averaged_images"] * ops.minimum(step / (step + 9), 0.99)
        new = {"averaged_images": past + images}
        for key in map(self._key, self.classifier.statistics):
            new[key] = (past * state[key] + sums[key]) / new["averaged_images"]
        return new

    def _key(self, i: int) -> str:
        return f"weight/{self.classifier.names[i]}"

    def _averaged(self) -> list[int]:
        learnt = [*self.classifier.trainable, *self.classifier.statistics]
        return learnt if self.optimizer.ema else []

    def _average_key(self, i: int) -> str:
        return f"average/{self.classifier.names[i]}"

    def _slot_keys(self, i: int) -> list[str]:
        return [f"slot/{self.classifier.names[i]}/{k}" for k in range(self.optimizer.slots)]


def _next_loss_scale(state: State, finite_gradients: Tensor, finite_loss: Tensor) -> State:
    """Dynamic loss scaling. The scale is not to blame for a loss that overflows, and then stays."""
    scale, steps, failures = state["loss_scale"], state["steps_at_scale"], state["failed_steps"]
    applied = finite_gradients & finite_loss
    halves = ~finite_gradients & finite_loss & (scale > _LEAST_LOSS_SCALE)
    doubles = applied & (steps + 1 >= _STEPS_BEFORE_DOUBLING)
    return {
        "loss_scale": ops.where(halves, scale / 2, ops.where(doubles, scale * 2, scale)),
        "steps_at_scale": (steps + 1) * ops.cast(~halves & ~doubles, steps.dtype),
        "failed_steps": (failures + 1) * ops.cast(~halves & ~applied, failures.dtype),
    }
