"""Runs the real TPU compiler for a slice that is not there."""

import math
import re
from typing import NamedTuple, TypedDict, TypeVar, cast

import jax
import numpy as np
from jax.experimental import topologies

from shardline._base.errors import ShardlineError, first_line, install_line
from shardline._model.classifier import Classifier
from shardline._training.backends.base import Summary
from shardline._training.backends.jax.hardware import Hardware
from shardline._training.optimization.step import Step, Totals
from shardline._training.plan import Runtime
from shardline.loading import Batch

_Tree = TypeVar("_Tree")

_USED = re.compile(r"Used ([\d.]+)([KMGT]) of [\d.]+[KMGT] hbm|Allocation \(size=(\d+)\)")


class Machine(TypedDict):
    """From the engine's catalogue of hardware."""

    name: str
    family: str
    tpu_topology: str
    devices: int
    memory_gb: float  # Of each device.


class Memory(NamedTuple):
    bytes: int | None  # On each device. None if the compiler refused without saying.
    compiles: bool


def describe(machine: Machine, runtime: Runtime) -> Hardware:
    jax.config.update("jax_platforms", "cpu")  # For the model's own weights.
    generation, layout = machine["family"].removeprefix("tpu-"), machine["tpu_topology"]
    if not layout:  # Before v5, a device is one of a chip's two cores.
        chips = machine["devices"] // 2
        side = 2 ** (int(math.log2(chips)) // 2)
        layout = f"{side}x{chips // side}"
    alone = {"chips_per_host_bounds": (1, 1, 1)} if layout == "1x1" else {}
    try:
        topology = topologies.get_topology_desc(f"{generation}:{layout}", "tpu", **alone)
    except RuntimeError as error:
        raise ShardlineError(
            f"cannot load the TPU compiler: {first_line(error)}. Run: {install_line('jax-tpu')}"
        ) from error
    return Hardware(topology.devices, runtime)


def training(hardware: Hardware, step: Step, batch: Batch) -> Memory:
    """`batch` need only have shapes and types."""
    mesh = hardware.mesh
    state = _shapes(step.initial_state(), mesh.copied)
    totals = _shapes(np.zeros(len(Totals._fields), np.float32), mesh.copied)
    return _memory(mesh.step(step).trace(state, totals, _shapes(batch, mesh.split)))


def evaluation(
    hardware: Hardware, classifier: Classifier, summary: Summary, cells: int, batch: Batch
) -> Memory:
    mesh = hardware.mesh
    batch = _shapes(batch, mesh.split)
    weights = _shapes(classifier.network.get_weights(), mesh.copied)
    infer = mesh.inference(classifier).trace(weights, batch.images)
    outputs = batch._replace(images=_shapes(infer.out_info, mesh.split))
    counts = jax.ShapeDtypeStruct((mesh.size * max(cells, 1),), np.int32, sharding=mesh.split)
    score = mesh.summary(summary).trace(counts, outputs, _shapes(np.float32(1), mesh.copied))
    return max(map(_memory, (infer, score)), key=lambda m: (not m.compiles, m.bytes or 0))


def _shapes(arrays: _Tree, sharding: jax.sharding.Sharding) -> _Tree:
    """The same tree, with a description in place of each array."""

    def shape(array: jax.Array) -> jax.ShapeDtypeStruct:
        kind = jax.dtypes.canonicalize_dtype(array.dtype)
        return jax.ShapeDtypeStruct(array.shape, kind, sharding=sharding)

    return cast(_Tree, jax.tree.map(shape, arrays))


def _memory(traced: jax.stages.Traced) -> Memory:
    try:
        used = traced.lower().compile().memory_analysis()
    except jax.errors.JaxRuntimeError as error:
        if not str(error).startswith("RESOURCE_EXHAUSTED"):
            raise ShardlineError(f"the TPU compiler refuses it: {first_line(error)}") from error
        if not (found := _USED.search(str(error))):
            return Memory(None, False)
        size = found[3] or float(found[1]) * 1024 ** ("KMGT".index(found[2]) + 1)
        return Memory(int(size), False)
    held = used.argument_size_in_bytes + used.output_size_in_bytes - used.alias_size_in_bytes
    return Memory(held + used.temp_size_in_bytes + used.generated_code_size_in_bytes, True)
