"""What the trainer asks of a back end."""

import abc
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from shardline._base.arrays import Array, Tensor
from shardline._base.errors import ShardlineError, UnavailableError, UsageError, first_line
from shardline._training.plan import Runtime
from shardline.loading import Batch

if TYPE_CHECKING:
    import tensorflow as tf

    from shardline._model.classifier import Classifier
    from shardline._training.optimization.step import Step, Totals

_T = TypeVar("_T")

_STEPS_PER_CALL = {"CPU": 1, "GPU": 10, "TPU": 50}
_TOO_LARGE = "Lower --batch-size or --size"

# From a batch with a model's outputs in place of its images, and a number: arrays with a row for
# each image, and the cells to count, if any.
Summary = Callable[[Batch, Tensor], tuple[list[Tensor], Tensor | None]]


class Source(Protocol):
    """As a dataset. Each function takes `batch_size`, `host` and `hosts`."""

    @property
    def batches(self) -> Callable[..., Iterator[Batch]]: ...

    @property
    def tf_batches(self) -> Callable[..., "tf.data.Dataset"]: ...


class Replicas(Protocol):
    """A copy of the state on each device, and the steps that change it."""

    @property
    def weights(self) -> Sequence[Tensor]:
        """Those that are exported. They stay up to date."""

    def read(self, keys: Iterable[str]) -> dict[str, Array]: ...

    def write(self, values: Mapping[str, Array]) -> None:
        """Among workers, the chief's values win."""

    def run(self, batches: Iterator[Batch], steps: int) -> tuple["Totals", float]:
        """The totals of some steps, and the seconds that this process waited for input."""


class Gathering(Protocol):
    """Runs a `Summary` on every device."""

    def __call__(self, outputs: Batch, number: float) -> list[Tensor]:
        """The rows of the whole global batch. Nothing waits for them until they are read."""

    def take_counts(self) -> Array:
        """How often each cell was named since the last call, on all devices together."""


class Devices(abc.ABC):
    """Every worker must call the methods at the same points."""

    backend: str
    kind: str  # CPU, GPU or TPU.
    hosts: int  # Machines, each with its own input pipeline.
    remote: bool  # They are bare TensorFlow servers, which this process drives.
    is_chief: bool
    precision: str
    xla: bool
    steps_per_call: int
    engine: str
    _is_disbanded = False

    def __str__(self) -> str:
        devices = f"{self.replicas} {self.kind} devices" if self.replicas > 1 else f"1 {self.kind}"
        if self.hosts > 1:
            devices += f" on {self.hosts} {'remote hosts' if self.remote else 'workers'}"
        compiler = ", JAX" if self.backend == "jax" else ", XLA" if self.xla else ""
        return f"{devices}, {self.precision}{compiler}, {self.engine} input"

    @property
    def has_peers(self) -> bool:
        """Whether other processes run this same program, and still work with this one."""
        return self.hosts > 1 and not self.remote and not self._is_disbanded

    def configure(self, runtime: Runtime) -> None:
        """Settles what `runtime` leaves to the device."""
        if self.kind == "TPU" and (runtime.precision == "float16" or runtime.xla == "off"):
            raise UsageError(
                "a TPU needs XLA, and bfloat16 or float32. Leave out --precision and --xla"
            )

        def chosen(given: str, automatic: str) -> str:
            return automatic if given == "auto" else given

        self.engine = chosen(runtime.engine, "native")
        self.precision = chosen(runtime.precision, self._fastest_precision())
        self.xla = chosen(runtime.xla, "off" if self.kind == "CPU" else "on") == "on"
        self.steps_per_call = runtime.steps_per_call or _STEPS_PER_CALL[self.kind]

    def broadcast(self, value: _T) -> _T:
        """The chief's `value`, which JSON can hold."""
        if not self.has_peers:
            return value
        text = np.frombuffer(json.dumps(value).encode(), np.uint8).astype(np.int64)
        (length,) = self.replicate([np.int64(len(text))])
        (shared,) = self.replicate([np.resize(text, int(np.asarray(length)))])
        return cast(_T, json.loads(np.asarray(shared).astype(np.uint8).tobytes()))

    def barrier(self) -> None:
        self.all_reduce_any(False)

    def last_barrier(self) -> None:
        """After it, this process may exit at once, and no other worker will take it for lost."""
        self.barrier()

    def disband(self) -> None:
        """Ends the work in common. The others may then exit, and the chief go on alone for hours.

        Read what is needed from the devices first.
        """
        self.last_barrier()
        self._is_disbanded = True

    def _fastest_precision(self) -> str:
        if self.kind != "GPU":
            return "bfloat16" if self.kind == "TPU" else "float32"
        oldest = self._oldest_gpu()
        if oldest >= 8:  # A100 and later.
            return "bfloat16"
        return "float16" if oldest >= 7 else "float32"  # V100 and T4 have tensor cores.

    @abc.abstractmethod
    def _oldest_gpu(self) -> int:
        """Its major compute capability."""

    @property
    @abc.abstractmethod
    def replicas(self) -> int: ...

    @abc.abstractmethod
    def on_this_machine(self) -> AbstractContextManager[object]:
        """A scope for work that needs this process's files, Python or memory."""

    @abc.abstractmethod
    def replicate(self, values: Iterable[ArrayLike]) -> list[Tensor]:
        """With a copy on each device. Among workers, the chief's values win."""

    @abc.abstractmethod
    def all_reduce_any(self, flag: bool) -> bool:
        """Whether any worker's flag is set."""

    @abc.abstractmethod
    def distribute(self, source: Source, batch_size: int, **arguments: object) -> Iterable[Batch]:
        """Global batches, split among the devices. Each iteration starts again."""

    @abc.abstractmethod
    def place(self, step: "Step", state: Mapping[str, Array]) -> Replicas: ...

    @abc.abstractmethod
    def inference(
        self, classifier: "Classifier", weights: Sequence[Tensor]
    ) -> Callable[[Batch], Batch]:
        """Gives a batch the model's outputs in place of its images. They stay on the devices."""

    @abc.abstractmethod
    def gathering(self, summary: Summary, cells: int = 0) -> Gathering: ...

    @abc.abstractmethod
    def profiling(self, folder: str) -> AbstractContextManager[object]:
        """Writes a trace of the block to a local folder. One worker may do this alone."""

    @abc.abstractmethod
    def leave_cluster(self) -> None:
        """After a failure on this worker alone: lets the chief save before the job is ended."""


class Backend(Protocol):
    """A package with these functions."""

    def detect(self, runtime: Runtime) -> Devices:
        """Finds the devices, and joins the other workers."""

    def explained(self, dataset: str) -> AbstractContextManager[None]:
        """Turns the framework's errors into ones that say what to do."""

    def seeded(self, seed: int, /) -> AbstractContextManager[object]:
        """Seeds the framework's own global generator."""


def lost_worker(cause: str) -> UnavailableError:
    return UnavailableError(f"a worker was lost ({cause}). The same command, on each, resumes")


def out_of_memory(cause: str = "there is not enough memory") -> ShardlineError:
    return ShardlineError(f"{cause}. {_TOO_LARGE}")


def unusable_tpu(name: str, error: Exception) -> ShardlineError:
    return ShardlineError(
        f"cannot use the TPU {name}: {first_line(error)}. "
        "docs/models/training-at-scale.md has the steps"
    )
