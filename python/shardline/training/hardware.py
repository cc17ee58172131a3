"""Finds the devices to train on. Nothing else in the trainer asks what they are."""

import functools
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context  # No public function aborts collectives.

from shardline.errors import ShardlineError, UsageError, install_line
from shardline.training.cluster import Cluster, cluster_from_environment
from shardline.training.options import Runtime

_TPU_STEPS_PER_CALL = 50


@dataclass
class Hardware:
    strategy: Any
    kind: str  # CPU, GPU or TPU.
    hosts: int = 1  # Machines, each with its own input pipeline.
    remote: bool = False  # They are bare TensorFlow servers, which this process drives.
    is_chief: bool = True

    precision: str = "float32"
    xla: bool = False
    steps_per_call: int = 1
    engine: str = "native"
    cluster: Cluster | None = None  # Of the processes that run this same program.

    def __post_init__(self) -> None:
        # Batches are always full. Allowing for short ones would cost static shapes.
        self.strategy.extended.experimental_enable_get_next_as_optional = False

    def __str__(self) -> str:
        devices = f"{self.replicas} {self.kind} devices" if self.replicas > 1 else f"1 {self.kind}"
        if self.hosts > 1:
            devices += f" on {self.hosts} {'remote hosts' if self.remote else 'workers'}"
        return f"{devices}, {self.precision}{', XLA' if self.xla else ''}, {self.engine} input"

    @property
    def replicas(self) -> int:
        return int(self.strategy.num_replicas_in_sync)

    @property
    def has_peers(self) -> bool:
        """Whether other processes run this same program."""
        return self.hosts > 1 and not self.remote

    def on_this_machine(self) -> Any:
        """A scope for work that needs this process's files or Python."""
        return tf.device("/job:localhost/device:CPU:0" if self.remote else "/device:CPU:0")

    def compiled(self, function: Callable[..., Any]) -> Any:
        """A pure function, under XLA if that is on. A TPU compiles the whole step anyway."""
        if self.xla and self.kind != "TPU":
            return tf.function(function, jit_compile=True, autograph=False)
        return function

    def replicate(self, values: Iterable[Any]) -> list[Any]:
        """Variables with a copy on each device. Among workers, the chief's values win."""
        with self.strategy.scope():
            return [tf.Variable(value, trainable=False) for value in values]

    def broadcast(self, value: Any) -> Any:
        """The chief's `value`, which JSON can hold. Every worker must ask at the same point."""
        if not self.has_peers:
            return value
        text = np.frombuffer(json.dumps(value).encode(), np.uint8).astype(np.int64)
        (length,) = self.replicate([np.int64(len(text))])
        (shared,) = self.replicate([np.resize(text, length.numpy())])
        return json.loads(shared.numpy().astype(np.uint8).tobytes())

    def all_reduce_any(self, flag: bool) -> bool:
        """Whether any worker's flag is set. Every worker must ask at the same point."""
        return bool(self._count_votes(tf.constant(float(flag)))) if self.has_peers else flag

    def barrier(self) -> None:
        self.all_reduce_any(False)

    def leave_cluster(self) -> None:
        """After a failure here: makes the other workers fail too, and lets the chief save.

        They would otherwise wait in an exchange until this process exits, and by then whatever
        runs the job may be killing them.
        """
        if self.cluster:
            context.context().abort_collective_ops(tf.errors.ABORTED, "it stopped; see its log")
            if not self.is_chief:
                self.cluster.await_chiefs_exit()

    # Their names in release 0.1.
    chiefs = broadcast
    anyone = all_reduce_any

    @functools.cached_property
    def _count_votes(self) -> Any:
        def count(vote: Any) -> Any:
            return self.strategy.reduce("SUM", self.strategy.run(tf.identity, (vote,)), axis=None)

        return tf.function(count, autograph=False)


def detect(runtime: Runtime) -> Hardware:
    """Call this before any other TensorFlow operation: a cluster cannot be joined later."""
    if runtime.tpu:
        return configure(_connect_to_tpu(runtime.tpu), runtime)
    kind = _local_kind(runtime.device)
    if cluster := cluster_from_environment():
        return configure(_join(cluster, kind), runtime)
    devices = tf.config.list_logical_devices(kind)
    if len(devices) == 1 and not tf.config.get_visible_devices("GPU"):
        return configure(Hardware(tf.distribute.get_strategy(), kind), runtime)
    return configure(Hardware(tf.distribute.MirroredStrategy(devices), kind), runtime)


def configure(hardware: Hardware, runtime: Runtime) -> Hardware:
    """Settles what `runtime` leaves to the device."""
    on_tpu = hardware.kind == "TPU"
    if hardware.remote and runtime.engine == "native":
        raise UsageError("a Pod's hosts run stock TensorFlow alone. Use --engine tf")
    if on_tpu and (runtime.precision == "float16" or runtime.xla == "off"):
        raise UsageError(
            "a TPU needs XLA, and bfloat16 or float32. Leave out --precision and --xla"
        )

    def chosen(given: str, automatic: str) -> str:
        return automatic if given == "auto" else given

    hardware.engine = chosen(runtime.engine, "tf" if hardware.remote else "native")
    hardware.precision = chosen(runtime.precision, _fastest_precision(hardware.kind))
    hardware.xla = chosen(runtime.xla, "off" if hardware.kind == "CPU" else "on") == "on"
    hardware.steps_per_call = runtime.steps_per_call or (_TPU_STEPS_PER_CALL if on_tpu else 1)
    return hardware


def _local_kind(device: str) -> str:
    has_gpu = bool(tf.config.get_visible_devices("GPU"))
    if device == "gpu" and not has_gpu:
        raise ShardlineError(
            "a GPU was asked for, but TensorFlow sees none. Check nvidia-smi and "
            f"CUDA_VISIBLE_DEVICES, and install the CUDA libraries: {install_line('gpu')}. "
            "TF_CPP_MIN_LOG_LEVEL=0 shows what TensorFlow tried"
        )
    return "GPU" if has_gpu and device != "cpu" else "CPU"


def _fastest_precision(kind: str) -> str:
    if kind != "GPU":
        return "bfloat16" if kind == "TPU" else "float32"
    oldest = min(
        tf.config.experimental.get_device_details(gpu).get("compute_capability", (0, 0))
        for gpu in tf.config.get_visible_devices("GPU")
    )
    if oldest >= (8, 0):  # A100 and later.
        return "bfloat16"
    return "float16" if oldest >= (7, 0) else "float32"  # V100 and T4 have tensor cores.


def _join(cluster: Cluster, kind: str) -> Hardware:
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(cluster.addresses),
        task_type=cluster.role,
        task_id=cluster.index,
        num_accelerators={"GPU": len(tf.config.get_visible_devices("GPU")) if kind == "GPU" else 0},
        rpc_layer="grpc",
    )
    strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
    return Hardware(strategy, kind, hosts=cluster.size, is_chief=cluster.is_chief, cluster=cluster)


def tpu_resolver(name: str) -> Any:
    # TensorFlow takes a Pod's project and zone from Vertex AI's TPU_CONFIG only if given no name.
    described = name != "local" and os.environ.get("TPU_CONFIG")
    return tf.distribute.cluster_resolver.TPUClusterResolver(tpu=None if described else name)


def _connect_to_tpu(name: str) -> Hardware:
    try:
        resolver = tpu_resolver(name)
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
        strategy = tf.distribute.TPUStrategy(resolver)
    except (tf.errors.OpError, ImportError, OSError, RuntimeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ShardlineError(
            f"cannot use the TPU {name}: {cause}. docs/training-at-scale.md has the steps"
        ) from error
    return Hardware(strategy, "TPU", hosts=strategy.extended.num_hosts, remote=name != "local")
