"""Places the state on JAX's devices, and runs the step and the model there."""

import collections
import functools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from shardline._base.arrays import Array
from shardline._model.classifier import Classifier
from shardline._training.backends.base import Summary
from shardline._training.optimization.step import State, Step, Totals
from shardline.loading import Batch

_Layout: TypeAlias = "PartitionSpec | tuple[PartitionSpec, ...]"

_AXIS = "replica"
_COPIED, _SPLIT = PartitionSpec(), PartitionSpec(_AXIS)
_STEPS_AHEAD = 3  # Each holds a batch in the devices' memory.


class Mesh:
    """Compiles for some devices. They need only be described, and not be there."""

    def __init__(self, devices: Sequence[jax.Device]) -> None:
        self.size = len(devices)
        self._mesh = jax.sharding.Mesh(np.array(devices), (_AXIS,))
        self.copied = NamedSharding(self._mesh, _COPIED)
        self.split = NamedSharding(self._mesh, _SPLIT)

    def split_up(self, batch: Batch) -> Batch:
        """From this host's part of a global batch."""
        return Batch(*(jax.make_array_from_process_local_data(self.split, part) for part in batch))

    def step(self, step: Step) -> jax.stages.Wrapped:
        """From the state, totals so far and a batch, to the state and totals."""

        def on_replica(state: State, totals: jax.Array, batch: Batch) -> tuple[State, jax.Array]:
            draw = state["step"] * self.size + jax.lax.axis_index(_AXIS)
            grad = functools.partial(jax.grad, has_aux=True)
            shared, own = step.accumulated_gradients(grad, jax.lax.fori_loop, state, batch, draw)
            shared = jax.lax.psum(shared, _AXIS)
            new = {k: v.astype(state[k].dtype) for k, v in step.apply(state, shared, own).items()}
            return state | new, totals + shared["totals"]

        return self._compiled(on_replica, (_COPIED, _COPIED, _SPLIT), _COPIED, donates=True)

    def inference(self, classifier: Classifier) -> jax.stages.Wrapped:
        return self._compiled(classifier.infer, (_COPIED, _SPLIT), _SPLIT)

    def summary(self, summary: Summary) -> jax.stages.Wrapped:
        """From each device's counts, outputs and a number, to the counts and all the rows."""

        def on_replica(
            counts: jax.Array, outputs: Batch, number: jax.Array
        ) -> tuple[jax.Array, list[jax.Array]]:
            rows, cells = summary(outputs, number)
            counts = counts if cells is None else counts.at[cells].add(1)
            return counts, jax.lax.all_gather(rows, _AXIS, tiled=True)

        inputs = (_SPLIT, _SPLIT, _COPIED)
        return self._compiled(on_replica, inputs, (_SPLIT, _COPIED), donates=True)

    def emptying(self) -> jax.stages.Wrapped:
        """From each device's counts, to zeros and their sum."""

        def on_replica(counts: jax.Array) -> tuple[jax.Array, jax.Array]:
            return jnp.zeros_like(counts), jax.lax.psum(counts, _AXIS)

        return self._compiled(on_replica, _SPLIT, (_SPLIT, _COPIED), donates=True)

    def _compiled(
        self,
        function: Callable[..., object],
        inputs: _Layout,
        outputs: _Layout,
        donates: bool = False,
    ) -> jax.stages.Wrapped:
        """One that `donates` writes its result over its first argument."""
        # Unchecked, so that gradients are summed once, and a model's own state may differ.
        each = jax.shard_map(
            function, mesh=self._mesh, in_specs=inputs, out_specs=outputs, check_vma=False
        )
        return jax.jit(each, donate_argnums=(0,) if donates else ())


class Replicas:
    def __init__(
        self,
        step: Step,
        state: Mapping[str, Array],
        mesh: Mesh,
        replicate: Callable[[Iterable[Array]], list[jax.Array]],
    ) -> None:
        self._types = {key: value.dtype for key, value in state.items()}  # JAX has no int64.
        self._replicate = replicate
        self._exported = step.exported_keys()
        self._state: State = {}
        self.weights: list[jax.Array] = []
        self.write(state)
        (self._zeros,) = replicate([np.zeros(len(Totals._fields), np.float32)])
        self._step = mesh.step(step)

    def read(self, keys: Iterable[str]) -> dict[str, Array]:
        # These are copies. On a CPU, the next step writes over the array's own memory.
        fetched = jax.device_get({key: self._state[key].addressable_data(0) for key in keys})
        return {
            key: fetched[key].astype(kind) for key, kind in self._types.items() if key in fetched
        }

    def write(self, values: Mapping[str, Array]) -> None:
        copies = self._replicate(np.array(value) for value in values.values())
        self._keep(self._state | dict(zip(values, copies, strict=True)))

    def run(self, batches: Iterator[Batch], steps: int) -> tuple[Totals, float]:
        under_way = collections.deque([self._zeros], _STEPS_AHEAD)
        waited = 0.0
        for _ in range(steps):
            asked = time.monotonic()
            batch = next(batches)
            if under_way[-1].is_ready():  # Otherwise the devices had work meanwhile.
                waited += time.monotonic() - asked
            state, totals = self._step(self._state, under_way[-1], batch)
            self._keep(state)
            under_way[0].block_until_ready()
            under_way.append(totals)
        return Totals(*np.asarray(under_way[-1]).tolist()), waited

    def _keep(self, state: State) -> None:
        self._state = state
        self.weights[:] = (state[key] for key in self._exported)


class Gathering:
    def __init__(self, summary: Summary, cells: int, mesh: Mesh) -> None:
        self._summary = mesh.summary(summary)
        self._empty = mesh.emptying()
        self._counts = jnp.zeros(mesh.size * max(cells, 1), jnp.int32, device=mesh.split)

    def __call__(self, outputs: Batch, number: float) -> list[jax.Array]:
        self._counts, rows = self._summary(self._counts, outputs, np.float32(number))
        return list(rows)

    def take_counts(self) -> Array:
        self._counts, total = self._empty(self._counts)
        return np.asarray(total)
