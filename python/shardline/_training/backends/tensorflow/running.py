"""Places the state on TensorFlow's devices, and runs the step and the model there."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import ParamSpec, Protocol, TypeVar

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from shardline._base.arrays import Array
from shardline._model.classifier import Classifier
from shardline._training.backends.base import Summary
from shardline._training.backends.tensorflow import batch_norm
from shardline._training.optimization.step import Aux, Loss, State, Step, Totals
from shardline.loading import Batch

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Placement(Protocol):
    strategy: tf.distribute.Strategy
    kind: str
    xla: bool
    steps_per_call: int

    def compiled(self, function: Callable[_P, _T]) -> Callable[_P, _T]: ...
    def replicate(self, values: Iterable[ArrayLike]) -> list[tf.Variable]: ...


class Replicas:
    def __init__(self, step: Step, state: Mapping[str, Array], hardware: Placement) -> None:
        self._variables = dict(zip(state, hardware.replicate(state.values()), strict=True))
        self.weights: Sequence[tf.Variable] = [self._variables[key] for key in step.exported_keys()]
        self._hardware = hardware
        self._seed = step.seed

        def gradients(state: State, batch: Batch, draw: tf.Tensor) -> tuple[State, State]:
            # TensorFlow keeps an int32 on the host, so outside XLA this cast would wait for a GPU.
            draw = tf.cast(draw, tf.int32)
            fuses = hardware.kind == "CPU" and not hardware.xla
            with batch_norm.fused(step.classifier.network) if fuses else contextlib.nullcontext():
                return step.accumulated_gradients(_grad, _loop, state, batch, draw)

        self._gradients = hardware.compiled(gradients)
        self._apply = hardware.compiled(step.apply)
        self._run = tf.function(self._run_steps, autograph=False)

    def read(self, keys: Iterable[str]) -> dict[str, Array]:
        return {key: self._variables[key].numpy() for key in keys}

    def write(self, values: Mapping[str, Array]) -> None:
        for key, value in zip(values, self._hardware.replicate(values.values()), strict=True):
            self._variables[key].assign(value)

    def run(self, batches: Iterator[Batch], steps: int) -> tuple[Totals, float]:
        totals, waited = self._run(batches, tf.constant(steps))
        return Totals(*totals.numpy().tolist()), float(waited)

    def replica_step(self, batch: Batch) -> tf.Tensor:
        # The exchange lies between two pure functions, so that XLA need not compile it.
        context = tf.distribute.get_replica_context()
        state = {key: tf.convert_to_tensor(variable) for key, variable in self._variables.items()}
        replica = tf.cast(context.replica_id_in_sync_group, tf.int64)
        draw = state["step"] * context.num_replicas_in_sync + replica
        shared, own = self._gradients(state, batch, draw)
        shared = context.all_reduce("SUM", shared)
        for key, value in self._apply(state, shared, own).items():
            self._variables[key].assign(tf.cast(value, state[key].dtype))
        return shared["totals"]

    def _run_steps(self, batches: Iterator[Batch], steps: tf.Tensor) -> list[tf.Tensor]:
        tf.compat.v1.get_default_graph().seed = self._seed  # For a model that uses tf.random.
        if self._hardware.steps_per_call == 1:
            return self._run_step(batches)

        def add_step(_: tf.Tensor, sums: list[tf.Tensor]) -> list[tf.Tensor]:
            return [a + b for a, b in zip(sums, self._run_step(batches), strict=True)]

        zeros = [tf.zeros(len(Totals._fields)), tf.zeros((), tf.float64)]
        return list(_loop(0, steps, add_step, zeros))

    def _run_step(self, batches: Iterator[Batch]) -> list[tf.Tensor]:
        """Nothing here needs a device's result on the host, or waits for another host's input."""
        strategy = self._hardware.strategy
        asked = tf.timestamp()
        with tf.control_dependencies([asked]):
            batch = next(batches)
        with tf.control_dependencies(strategy.experimental_local_results(batch.mask)[:1]):
            waited = tf.timestamp() - asked
        totals = strategy.experimental_local_results(strategy.run(self.replica_step, (batch,)))[0]
        return [totals, waited]


def inference(
    classifier: Classifier, weights: Sequence[tf.Variable], hardware: Placement
) -> Callable[[Batch], Batch]:
    infer = hardware.compiled(classifier.infer)

    def on_replica(images: tf.Tensor) -> tf.Tensor:
        return infer([tf.convert_to_tensor(weight) for weight in weights], images)

    run = tf.function(lambda images: hardware.strategy.run(on_replica, (images,)), autograph=False)
    return lambda batch: batch._replace(images=run(batch.images))


class Gathering:
    def __init__(self, summary: Summary, cells: int, hardware: Placement) -> None:
        self._summary = hardware.compiled(summary)
        self._strategy = hardware.strategy
        self._counts: tf.Variable = (
            hardware.replicate([np.zeros(cells, np.int64)])[0] if cells else None
        )
        self._gather = tf.function(self._gather_rows, autograph=False)
        self._take = tf.function(self._sum_counts, autograph=False)

    def __call__(self, outputs: Batch, number: float) -> list[tf.Tensor]:
        return list(self._gather(outputs, tf.constant(number, tf.float32)))

    def take_counts(self) -> Array:
        return np.asarray(self._take())

    def _gather_rows(self, outputs: Batch, number: tf.Tensor) -> list[tf.Tensor]:
        rows = self._strategy.run(self._summarise, (outputs, number))
        return [self._strategy.gather(part, axis=0) for part in rows]

    def _summarise(self, outputs: Batch, number: tf.Tensor) -> list[tf.Tensor]:
        rows, cells = self._summary(outputs, number)
        if self._counts is not None:  # A TPU's variables have no method for this.
            tf.raw_ops.ResourceScatterAdd(
                resource=self._counts.handle, indices=cells, updates=tf.ones_like(cells, tf.int64)
            )
        # GPUs exchange neither bool nor int32.
        return [part if part.dtype.is_floating else tf.cast(part, tf.int64) for part in rows]

    def _sum_counts(self) -> tf.Tensor:
        def take() -> tf.Tensor:
            counts = tf.identity(self._counts)
            self._counts.assign(tf.zeros_like(counts))
            return counts

        return self._strategy.reduce("SUM", self._strategy.run(take), axis=None)


def _loop(start: int, stop: int, body: Callable[[tf.Tensor, _T], _T], first: _T) -> _T:
    last: _T = tf.while_loop(
        lambda i, _: i < stop,
        lambda i, value: (i + 1, body(i, value)),
        (tf.constant(start), first),
        parallel_iterations=1,
    )[1]
    return last


def _grad(loss: Loss) -> Callable[[State], tuple[State, Aux]]:
    def gradients(weights: State) -> tuple[State, Aux]:
        with tf.GradientTape() as tape:
            tape.watch(weights)
            value, aux = loss(weights)
        found = tape.gradient(value, weights, unconnected_gradients="zero")
        return {key: tf.convert_to_tensor(gradient) for key, gradient in found.items()}, aux

    return gradients
