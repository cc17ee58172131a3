"""The training step and the state that it changes, the same under every strategy."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from shardline.errors import ShardlineError
from shardline.training.classifier import Classifier
from shardline.training.hardware import Hardware
from shardline.training.objective import Objective
from shardline.training.optimizer import Optimizer

State = dict[str, Any]  # By name: weight/N, slot/N/K, and the counters in `_initial_state`.

_FIRST_LOSS_SCALE = 2.0**15
_STEPS_BEFORE_DOUBLING = 2000


class Sums(NamedTuple):
    """Over the real images of some steps, on all replicas."""

    images: Any = 0.0
    loss: Any = 0.0
    correct: Any = 0.0
    waited: Any = 0.0  # Seconds that this process waited for input.

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*(a + b for a, b in zip(self, other, strict=True)))


class DivergedError(ShardlineError):
    def __init__(self, step: int, precision: str | None = None) -> None:
        advice = "Try a lower --learning-rate, with a new OUTPUT"
        if precision != "float32":
            advice += (
                f". Or, as {precision or 'a 16-bit run'} can overflow, repeat the command with "
                "--precision float32, which resumes from the last good checkpoint"
            )
        super().__init__(
            f"the loss is not finite at step {step}, so training has stopped. {advice}"
        )


class Learner:
    def __init__(
        self,
        classifier: Classifier,
        objective: Objective,
        optimizer: Optimizer,
        hardware: Hardware,
        *,
        full_batch: int,
        seed: int,
        saved: Mapping[str, Any] | None = None,
    ) -> None:
        """`full_batch` is how many real images a step has when the data does not run out."""
        self._classifier = classifier
        self._objective = objective
        self._optimizer = optimizer
        self._hardware = hardware
        self._full_batch = full_batch
        self._seed = seed % 2**31
        self._scales_loss = hardware.precision == "float16"

        values = self._initial_state()
        if saved is not None:
            _check_fits(saved, values)
            values = {name: saved[name] for name in values}
        self._state = dict(zip(values, hardware.replicate(values.values()), strict=True))
        self.weights = self._weights_in(self._state)

        self._measure = hardware.compiled(self._measure_batch)
        self._advance = hardware.compiled(self._next_state)
        self._run = tf.function(self._run_steps, autograph=False)

    @property
    def step(self) -> int:
        return int(self._state["step"].numpy())

    @property
    def rate(self) -> float:
        """The learning rate of the last step."""
        return float(self._optimizer.rate(self.step - 1))

    def train(self, batches: Any, steps: int) -> Sums:
        """Takes up to the hardware's `steps_per_call` steps on a distributed iterator."""
        sums = Sums(*map(float, self._run(batches, tf.constant(steps))))
        if not math.isfinite(sums.loss):
            raise DivergedError(self.step, self._hardware.precision)
        return sums

    def snapshot(self) -> State:
        state = {name: variable.numpy() for name, variable in self._state.items()}
        if not all(np.isfinite(value).all() for value in state.values()):
            raise DivergedError(self.step, self._hardware.precision)
        return state

    def get_weights(self) -> list[Any]:
        return [weight.numpy() for weight in self.weights]

    def set_weights(self, values: Sequence[Any]) -> None:
        """Among workers, the chief's values win."""
        for weight, chiefs in zip(self.weights, self._hardware.replicate(values), strict=True):
            weight.assign(chiefs)

    def _initial_state(self) -> State:
        weights = self._classifier.network.get_weights()
        state: State = {f"weight/{i}": weight for i, weight in enumerate(weights)}
        for i in self._classifier.trainable:
            state |= {name: np.zeros_like(weights[i]) for name in self._names_for(i)[1:]}
        return state | {
            "step": np.int64(0),
            "updates": np.int64(0),  # Steps, less those skipped for an overflow.
            "averaged_images": np.float32(0),
            "loss_scale": np.float32(_FIRST_LOSS_SCALE),
            "steps_at_scale": np.int64(0),
        }

    def _names_for(self, i: int) -> list[str]:
        return [f"weight/{i}", *(f"slot/{i}/{k}" for k in range(self._optimizer.slots))]

    def _weights_in(self, state: State) -> list[Any]:
        return [state[f"weight/{i}"] for i in range(len(self._classifier.network.weights))]

    def _run_steps(self, batches: Any, steps: Any) -> Sums:
        if self._hardware.steps_per_call == 1:
            return self._run_step(batches)
        sums: Sums = tf.while_loop(
            lambda done, _: done < steps,
            lambda done, sums: (done + 1, sums.plus(self._run_step(batches))),
            (0, Sums()),
            parallel_iterations=1,
        )[1]
        return sums

    def _run_step(self, batches: Any) -> Sums:
        strategy = self._hardware.strategy
        asked = tf.timestamp()
        with tf.control_dependencies([asked]):
            batch = next(batches)
        with tf.control_dependencies(strategy.experimental_local_results(batch.mask)):
            waited = tf.cast(tf.timestamp() - asked, tf.float32)
        totals = strategy.experimental_local_results(strategy.run(self._replica_step, (batch,)))[0]
        return Sums(*tf.unstack(totals), waited)  # type: ignore[call-arg]

    def _replica_step(self, batch: Any) -> Any:
        # XLA cannot compile the exchange between GPUs, so it lies between two pure functions.
        context = tf.distribute.get_replica_context()
        state = {name: tf.convert_to_tensor(variable) for name, variable in self._state.items()}
        replica = tf.cast(context.replica_id_in_sync_group, tf.int64)
        draw = state["step"] * context.num_replicas_in_sync + replica
        shared, own = self._measure(state, batch, tf.cast(draw, tf.int32))
        shared = context.all_reduce("SUM", shared)
        for name, value in self._advance(state, shared, own).items():
            self._state[name].assign(value)
        return shared["totals"]

    def _measure_batch(self, state: State, batch: Any, draw: Any) -> tuple[State, State]:
        """What is summed over the replicas, and what the model updates on each by itself."""
        seeds = tf.random.experimental.stateless_split(tf.stack([self._seed, draw]))
        images, targets = self._objective.examples(batch, seeds[0])
        real = tf.cast(batch.mask, tf.float32)
        count = tf.reduce_sum(real)
        weights = self._weights_in(state)
        trainable = {f"weight/{i}": weights[i] for i in self._classifier.trainable}
        with tf.GradientTape() as tape:
            tape.watch(trainable)
            logits, penalty, updates = self._classifier.train(weights, images, seeds[1])
            loss = tf.reduce_sum(real * self._objective.losses(logits, targets)) + count * penalty
            # A fixed divisor: an epoch's short last batch moves the weights that much less.
            scaled = loss / self._full_batch * (state["loss_scale"] if self._scales_loss else 1)
        gradients = tape.gradient(scaled, trainable, unconnected_gradients="zero")

        shared = {name: tf.convert_to_tensor(gradient) for name, gradient in gradients.items()}
        for i in self._classifier.statistics:
            shared[f"weight/{i}"] = count * updates.pop(i, weights[i])
        chosen = tf.gather(targets, tf.argmax(logits, axis=1), batch_dims=1)
        shared["totals"] = tf.stack([count, loss, tf.reduce_sum(real * chosen)])
        return shared, {f"weight/{i}": value for i, value in updates.items()}

    def _next_state(self, state: State, shared: State, own: State) -> State:
        new = own | self._descend(state, shared) | self._average_statistics(state, shared)
        if self._scales_loss:
            # Judged after the sum, so that every replica sees an overflow on any of them.
            finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(x)) for x in shared.values()])
            new = {name: tf.where(finite, value, state[name]) for name, value in new.items()}
            new |= _next_loss_scale(state, finite)
        return new | {"step": state["step"] + 1}

    def _descend(self, state: State, gradients: State) -> State:
        new = {"updates": state["updates"] + 1}
        count = tf.cast(new["updates"], tf.float32)
        rate = self._optimizer.rate(state["step"])
        for i in self._classifier.trainable:
            names = self._names_for(i)
            weight, *slots = (state[name] for name in names)
            gradient = gradients[names[0]]
            if self._scales_loss:
                gradient /= state["loss_scale"]
            boost = self._optimizer.head_boost if i in self._classifier.head else 1
            values = self._optimizer.update(weight, slots, gradient, rate * boost, count)
            new.update(zip(names, values, strict=True))
        return new

    def _average_statistics(self, state: State, sums: State) -> State:
        """Averages batch statistics over the last tenth of the steps so far, and 100 at most.

        With a fixed momentum, a short run would end with much of their initial values in them.
        """
        step = tf.cast(state["step"], tf.float32)
        past = state["averaged_images"] * tf.minimum(step / (step + 9), 0.99)
        new = {"averaged_images": past + sums["totals"][0]}
        for name in (f"weight/{i}" for i in self._classifier.statistics):
            new[name] = (past * state[name] + sums[name]) / new["averaged_images"]
        return new


def _next_loss_scale(state: State, finite: Any) -> State:
    steps = state["steps_at_scale"] + 1
    doubles = steps >= _STEPS_BEFORE_DOUBLING
    factor = tf.where(finite, tf.where(doubles, 2.0, 1.0), 0.5)
    return {
        "loss_scale": state["loss_scale"] * factor,
        "steps_at_scale": tf.where(finite & ~doubles, steps, tf.zeros_like(steps)),
    }


def _check_fits(saved: Mapping[str, Any], state: State) -> None:
    if {n: v.shape for n, v in saved.items()} != {n: v.shape for n, v in state.items()}:
        raise ShardlineError(
            "the checkpoint's weights do not fit the model as it is built now. "
            "Restore the model's code, choose another OUTPUT, or add --restart"
        )
