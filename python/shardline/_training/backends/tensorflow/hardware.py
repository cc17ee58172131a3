"""Finds TensorFlow's devices, and joins its cluster."""

import contextlib
import functools
import itertools
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import ParamSpec, TypeVar, cast

import tensorflow as tf
from numpy.typing import ArrayLike
from tensorflow.python.eager import context  # No public function aborts collectives.

from shardline._base.arrays import Array
from shardline._base.errors import ShardlineError, UsageError, install_line
from shardline._model.classifier import Classifier
from shardline._training.backends.base import Devices, Source, Summary, unusable_tpu
from shardline._training.backends.cluster import Cluster, cluster_from_environment, listens
from shardline._training.backends.tensorflow import running
from shardline._training.optimization.step import Step
from shardline._training.plan import Runtime
from shardline.loading import Batch

_P = ParamSpec("_P")
_T = TypeVar("_T")


@dataclass
class Hardware(Devices):
    strategy: tf.distribute.Strategy
    kind: str
    hosts: int = 1
    remote: bool = False
    is_chief: bool = True

    precision: str = "float32"
    xla: bool = False
    steps_per_call: int = 1
    engine: str = "native"
    cluster: Cluster | None = None  # Of the processes that run this same program.
    backend: str = "tensorflow"

    def __post_init__(self) -> None:
        # Batches are always full. Allowing for short ones would cost static shapes.
        self.strategy.extended.experimental_enable_get_next_as_optional = False

    @property
    def replicas(self) -> int:
        return int(self.strategy.num_replicas_in_sync)

    def configure(self, runtime: Runtime) -> None:
        if self.remote and runtime.engine == "native":
            raise UsageError(
                "under TensorFlow a Pod's hosts run stock ops alone. Use --engine tf, or "
                "--backend jax"
            )
        super().configure(runtime)
        if self.remote:
            self.engine = "tf"

    def on_this_machine(self) -> AbstractContextManager[object]:
        name = "/job:localhost/device:CPU:0" if self.remote else "/device:CPU:0"
        return cast(AbstractContextManager[object], tf.device(name))

    def compiled(self, function: Callable[_P, _T]) -> Callable[_P, _T]:
        """A pure function, under XLA if that is on. A TPU compiles the whole step anyway."""
        if self.xla and self.kind != "TPU":
            function = tf.function(function, jit_compile=True, autograph=False)
        return function

    def replicate(self, values: Iterable[ArrayLike]) -> list[tf.Variable]:
        with self.strategy.scope():
            return [tf.Variable(value, trainable=False) for value in values]

    def all_reduce_any(self, flag: bool) -> bool:
        return bool(self._count_votes(tf.constant(float(flag)))) if self.has_peers else flag

    def last_barrier(self) -> None:
        # A worker ends an exchange once its own part is handed to gRPC, and by exiting then would
        # fail the exchange for the others. So there are two. Nobody ends the second until all
        # have ended the first, and the second may fail.
        self.barrier()
        with contextlib.suppress(tf.errors.OpError):
            self.barrier()

    def distribute(
        self, source: Source, batch_size: int, **arguments: object
    ) -> tf.distribute.DistributedDataset:
        def for_host(context: tf.distribute.InputContext) -> tf.data.Dataset:
            host, hosts = context.input_pipeline_id, context.num_input_pipelines
            per_host = batch_size // hosts
            per_replica = context.get_per_replica_batch_size(batch_size)
            batches = source.tf_batches(batch_size=per_host, host=host, hosts=hosts, **arguments)
            if per_replica == per_host:
                return batches
            return batches.rebatch(per_replica, drop_remainder=True)

        return self.strategy.distribute_datasets_from_function(for_host)

    def place(self, step: Step, state: Mapping[str, Array]) -> running.Replicas:
        return running.Replicas(step, state, self)

    def inference(
        self, classifier: Classifier, weights: Sequence[tf.Variable]
    ) -> Callable[[Batch], Batch]:
        return running.inference(classifier, weights, self)

    def gathering(self, summary: Summary, cells: int = 0) -> running.Gathering:
        return running.Gathering(summary, cells, self)

    def profiling(self, folder: str) -> tf.profiler.experimental.Profile:
        return tf.profiler.experimental.Profile(folder)

    def leave_cluster(self) -> None:
        # The others would otherwise wait in an exchange until this process exits, and by then
        # whatever runs the job may be killing them.
        if self.cluster and self.has_peers:
            context.context().abort_collective_ops(tf.errors.ABORTED, "it stopped; see its log")
            if not self.is_chief:
                self.cluster.await_chiefs_exit()

    def _oldest_gpu(self) -> int:
        gpus = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
        return int(min(gpu.get("compute_capability", (0, 0))[0] for gpu in gpus))

    @functools.cached_property
    def _count_votes(self) -> tf.types.experimental.PolymorphicFunction:
        def count(vote: tf.Tensor) -> tf.Tensor:
            return self.strategy.reduce("SUM", self.strategy.run(tf.identity, (vote,)), axis=None)

        return tf.function(count, autograph=False)


def detect(runtime: Runtime) -> Hardware:
    """Call this before any other TensorFlow operation: a cluster cannot be joined later."""
    hardware = _find(runtime)
    hardware.configure(runtime)
    return hardware


def _find(runtime: Runtime) -> Hardware:
    if runtime.tpu:
        return connect_to_tpu(runtime.tpu, runtime.connect_timeout)
    kind = _local_kind(runtime.device)
    if cluster := cluster_from_environment():
        return _join(cluster, kind, communication(kind, runtime))
    devices = tf.config.list_logical_devices(kind)
    if len(devices) == 1 and not tf.config.get_visible_devices("GPU"):
        return Hardware(tf.distribute.get_strategy(), kind)
    return Hardware(tf.distribute.MirroredStrategy(devices), kind)


def communication(kind: str, runtime: Runtime) -> tf.distribute.experimental.CommunicationOptions:
    """Left to itself, TensorFlow sends even GPUs' gradients round a ring over gRPC."""
    name = "NCCL" if kind == "GPU" and runtime.collectives != "ring" else "RING"
    implementation = tf.distribute.experimental.CommunicationImplementation[name]
    return tf.distribute.experimental.CommunicationOptions(implementation=implementation)


def _local_kind(device: str) -> str:
    has_gpu = bool(tf.config.get_visible_devices("GPU"))
    if device == "gpu" and not has_gpu:
        raise ShardlineError(
            "a GPU was asked for, but TensorFlow sees none. Check nvidia-smi and "
            f"CUDA_VISIBLE_DEVICES, and install the CUDA libraries: {install_line('gpu')}. "
            "TF_CPP_MIN_LOG_LEVEL=0 shows what TensorFlow tried"
        )
    return "GPU" if has_gpu and device != "cpu" else "CPU"


def _join(
    cluster: Cluster, kind: str, options: tf.distribute.experimental.CommunicationOptions
) -> Hardware:
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(cluster.addresses),
        task_type=cluster.role,
        task_id=cluster.index,
        num_accelerators={"GPU": len(tf.config.get_visible_devices("GPU")) if kind == "GPU" else 0},
        rpc_layer="grpc",
    )
    strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver, options)
    return Hardware(strategy, kind, hosts=cluster.size, is_chief=cluster.is_chief, cluster=cluster)


def tpu_resolver(name: str) -> tf.distribute.cluster_resolver.ClusterResolver:
    # TensorFlow takes a Pod's project and zone from Vertex AI's TPU_CONFIG only if given no name.
    described = name != "local" and os.environ.get("TPU_CONFIG")
    return tf.distribute.cluster_resolver.TPUClusterResolver(tpu=None if described else name)


def connect_to_tpu(name: str, timeout: float = 0) -> Hardware:
    try:
        resolver = tpu_resolver(name)
        if name != "local":
            _await_hosts(resolver.cluster_spec().as_dict(), timeout)
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
        strategy = tf.distribute.TPUStrategy(resolver)
    except (tf.errors.OpError, ImportError, OSError, RuntimeError, ValueError) as error:
        raise unusable_tpu(name, error) from error
    return Hardware(strategy, "TPU", hosts=strategy.extended.num_hosts, remote=name != "local")


def _await_hosts(jobs: Mapping[str, Sequence[str]], seconds: float) -> None:
    """TensorFlow would wait without end for a host whose server never starts."""
    deadline = time.monotonic() + seconds
    for address in itertools.chain(*jobs.values()):
        while not listens(address):
            if time.monotonic() > deadline:
                raise ShardlineError(
                    f"the Pod's host {address} did not answer within {seconds:g} seconds. Check "
                    "its log, or raise --connect-timeout"
                )
            time.sleep(0.5)
