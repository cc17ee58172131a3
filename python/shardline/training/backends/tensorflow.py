"""Places the state on TensorFlow's devices, and runs the step and the model there."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from shardline.loading import Batch
from shardline.training.arrays import Array
from shardline.training.classifier import Classifier
from shardline.training.hardware import Hardware
from shardline.training.step import Loss, State, Step, Totals


class Replicas:
    """A copy of the state on each device, and the steps that change it."""

    def __init__(self, step: Step, state: Mapping[str, Array], hardware: Hardware) -> None:
        self.variables = dict(zip(state, hardware.replicate(state.values()), strict=True))
        self._hardware = hardware
        self._seed = step.seed
        self._gradients = hardware.compiled(
            functools.partial(step.accumulated_gradients, _grad, _loop)
        )
        self._apply = hardware.compiled(step.apply)
        self._run = tf.function(self._run_steps, autograph=False)

    def read(self, key: str) -> Array:
        value: Array = self.variables[key].numpy()
        return value

    def write(self, values: Mapping[str, Array]) -> None:
        """Among workers, the chief's values win."""
        for key, value in zip(values, self._hardware.replicate(values.values()), strict=True):
            self.variables[key].assign(value)

    def run(self, batches: Iterator[Batch], steps: int) -> tuple[Totals, float]:
        """The totals of some steps, and the seconds that this process waited for input."""
        *totals, waited = self._run(batches, tf.constant(steps)).numpy().tolist()
        return Totals(*totals), waited

    def replica_step(self, batch: Batch) -> tf.Tensor:
        # The exchange lies between two pure functions, so that XLA need not compile it.
        context = tf.distribute.get_replica_context()
        state = {key: tf.convert_to_tensor(variable) for key, variable in self.variables.items()}
        replica = tf.cast(context.replica_id_in_sync_group, tf.int64)
        draw = state["step"] * context.num_replicas_in_sync + replica
        shared, own = self._gradients(state, batch, tf.cast(draw, tf.int32))
        shared = context.all_reduce("SUM", shared)
        for key, value in self._apply(state, shared, own).items():
            self.variables[key].assign(tf.cast(value, state[key].dtype))
        return shared["totals"]

    def _run_steps(self, batches: Iterator[Batch], steps: tf.Tensor) -> tf.Tensor:
        tf.compat.v1.get_default_graph().seed = self._seed  # For a model that uses tf.random.
        if self._hardware.steps_per_call == 1:
            return self._run_step(batches)
        return tf.while_loop(
            lambda done, _: done < steps,
            lambda done, sums: (done + 1, sums + self._run_step(batches)),
            (0, tf.zeros(len(Totals._fields) + 1)),
            parallel_iterations=1,
        )[1]

    def _run_step(self, batches: Iterator[Batch]) -> tf.Tensor:
        strategy = self._hardware.strategy
        asked = tf.timestamp()
        with tf.control_dependencies([asked]):
            batch = next(batches)
        with tf.control_dependencies(strategy.experimental_local_results(batch.mask)):
            waited = tf.cast(tf.timestamp() - asked, tf.float32)
        totals = strategy.experimental_local_results(strategy.run(self.replica_step, (batch,)))[0]
        return tf.concat([totals, [waited]], axis=0)


class Inference:
    """Runs a model on every replica, and gathers the answers."""

    def __init__(
        self, classifier: Classifier, weights: Sequence[tf.Variable], hardware: Hardware
    ) -> None:
        self._infer = hardware.compiled(classifier.infer)
        self._weights = weights
        self._strategy = hardware.strategy
        self._answer = tf.function(self._answer_batch, autograph=False)

    def answers(self, batches: Iterable[Batch]) -> Iterator[list[Array]]:
        """The logits, labels and record numbers of each global batch. Padding is record -1."""
        for batch in batches:
            yield [tensor.numpy() for tensor in self._answer(batch)]

    def _answer_batch(self, batch: Batch) -> list[tf.Tensor]:
        answers = self._strategy.run(self._replica_answer, (batch,))
        return [self._strategy.gather(part, axis=0) for part in answers]

    def _replica_answer(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        logits = self._infer([tf.convert_to_tensor(w) for w in self._weights], batch.images)
        # GPUs exchange neither bool nor int32.
        records = tf.where(batch.mask, batch.ids, tf.constant(-1, tf.int64))
        return logits, tf.cast(batch.labels, tf.int64), records


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For a model whose first weights come from tf.random. The caller's seed is set again."""
    before, _ = tf.compat.v1.get_seed(None)
    tf.random.set_seed(seed)
    try:
        yield
    finally:
        tf.random.set_seed(before)


def _loop(start: int, stop: int, body: Callable[[tf.Tensor, Any], Any], first: Any) -> Any:
    return tf.while_loop(
        lambda i, _: i < stop,
        lambda i, value: (i + 1, body(i, value)),
        (tf.constant(start), first),
        parallel_iterations=1,
    )[1]


def _grad(loss: Loss) -> Callable[[State], tuple[State, Any]]:
    def gradients(weights: State) -> tuple[State, Any]:
        with tf.GradientTape() as tape:
            tape.watch(weights)
            value, more = loss(weights)
        found = tape.gradient(value, weights, unconnected_gradients="zero")
        return {key: tf.convert_to_tensor(gradient) for key, gradient in found.items()}, more

    return gradients
