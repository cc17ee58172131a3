"""Finds JAX's devices, and joins its cluster."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import cast

import jax
import keras
import numpy as np
from jax.experimental import multihost_utils
from numpy.typing import ArrayLike

from shardline._base.arrays import Array
from shardline._base.console import say
from shardline._base.errors import ShardlineError, import_extra
from shardline._model.classifier import Classifier
from shardline._training import saver
from shardline._training.backends.base import Devices, Source, Summary, unusable_tpu
from shardline._training.backends.cluster import cluster_from_environment
from shardline._training.backends.jax import running
from shardline._training.optimization.step import Step
from shardline._training.plan import Runtime
from shardline.loading import Batch


class Hardware(Devices):
    backend = "jax"
    remote = False

    def __init__(
        self, devices: Sequence[jax.Device], runtime: Runtime, joined: bool = False
    ) -> None:
        """`joined` says that we made the cluster. One that the caller made is not ours to end."""
        self._joined = joined
        # In the hosts' order, so that the global batch is theirs end to end.
        ordered = sorted(devices, key=lambda device: (device.process_index, device.id))
        self.mesh = running.Mesh(ordered)
        self.kind = devices[0].platform.upper()
        self.hosts = len({device.process_index for device in devices})
        self.is_chief = jax.process_index() == 0
        self.configure(runtime)
        if self.kind == "TPU":
            # Keras would take a kernel that only some lengths suit, and --compile-for cannot see.
            keras.config.disable_flash_attention()

    @property
    def replicas(self) -> int:
        return self.mesh.size

    def on_this_machine(self) -> AbstractContextManager[object]:
        cpu = jax.local_devices(backend="cpu")[0]
        return cast(AbstractContextManager[object], jax.default_device(cpu))

    def replicate(self, values: Iterable[ArrayLike]) -> list[jax.Array]:
        chiefs = multihost_utils.broadcast_one_to_all([np.asarray(value) for value in values])
        return [jax.make_array_from_process_local_data(self.mesh.copied, v) for v in chiefs]

    def all_reduce_any(self, flag: bool) -> bool:
        if not self.has_peers:
            return flag
        return bool(multihost_utils.process_allgather(np.int32(flag)).any())

    def distribute(self, source: Source, batch_size: int, **arguments: object) -> Iterable[Batch]:
        arguments |= {
            "batch_size": batch_size // self.hosts,
            "host": jax.process_index(),
            "hosts": self.hosts,
        }
        engine = arguments.pop("engine", "native")

        def start() -> Iterator[Batch]:
            if engine == "native":
                return map(self.mesh.split_up, source.batches(**arguments))
            batches = source.tf_batches(engine=engine, **arguments)
            return map(self.mesh.split_up, batches.as_numpy_iterator())

        return _Restarting(start)

    def place(self, step: Step, state: Mapping[str, Array]) -> running.Replicas:
        return running.Replicas(step, state, self.mesh, self.replicate)

    def inference(
        self, classifier: Classifier, weights: Sequence[jax.Array]
    ) -> Callable[[Batch], Batch]:
        infer = self.mesh.inference(classifier)
        return lambda batch: batch._replace(images=infer(list(weights), batch.images))

    def gathering(self, summary: Summary, cells: int = 0) -> running.Gathering:
        return running.Gathering(summary, cells, self.mesh)

    def profiling(self, folder: str) -> AbstractContextManager[object]:
        return cast(AbstractContextManager[object], jax.profiler.trace(folder))

    def disband(self) -> None:
        super().disband()
        if self._joined:
            # Left until exit, this would wait five minutes for the chief, and then end it.
            jax.distributed.shutdown()

    def leave_cluster(self) -> None:
        # Nothing can break off the exchange in which the chief waits, but it saves when it stalls.
        if self.has_peers and not self.is_chief:
            say("This worker has failed, and waits for the chief to save")
            time.sleep(3 * saver.STALL_SECONDS)

    def _oldest_gpu(self) -> int:
        return min(int(float(gpu.compute_capability)) for gpu in jax.local_devices())


@dataclass(frozen=True)
class _Restarting:
    start: Callable[[], Iterator[Batch]]

    def __iter__(self) -> Iterator[Batch]:
        return self.start()


def detect(runtime: Runtime) -> Hardware:
    """Call this before any other JAX operation: a cluster cannot be joined later."""
    # Left alone, JAX would fall back on the CPU, or take a TPU that was not asked for.
    if not jax.config.jax_platforms and (runtime.tpu or runtime.device == "cpu"):
        jax.config.update("jax_platforms", "tpu,cpu" if runtime.tpu else "cpu")
    try:
        joined = _join(runtime)
        devices = jax.devices("cpu" if runtime.device == "cpu" else None)
    except (OSError, RuntimeError, ValueError) as error:
        if runtime.tpu:
            raise unusable_tpu(runtime.tpu, error) from error
        raise
    if runtime.device == "gpu" and devices[0].platform != "gpu":
        raise ShardlineError(
            "a GPU was asked for, but JAX sees none. Check nvidia-smi and CUDA_VISIBLE_DEVICES, "
            'and install the CUDA libraries: pip install "jax[cuda12]"'
        )
    if runtime.engine == "tf" and devices[0].platform == "gpu":
        (tensorflow,) = import_extra("train", "tensorflow")
        tensorflow.config.set_visible_devices([], "GPU")  # It would reserve the memory too.
    hardware = Hardware(devices, runtime, joined)
    hardware.barrier()  # The first exchange makes the connections, and cannot wait long.
    return hardware


def _join(runtime: Runtime) -> bool:
    """Whether it did."""
    if jax.distributed.is_initialized():
        return False
    timeout = {"initialization_timeout": int(runtime.connect_timeout)}
    if cluster := cluster_from_environment():
        jax.distributed.initialize(cluster.all_addresses[0], cluster.size, cluster.rank, **timeout)
    elif runtime.tpu not in ("", "local"):
        os.environ.setdefault("JAX_COORDINATOR_PORT", "8476")  # Google's firewall closes JAX's own.
        jax.distributed.initialize(**timeout)  # A Pod's hosts know each other.
    return bool(jax.distributed.is_initialized())
