"""What both loader engines share, and the native engine's iterator."""

import importlib
import json
import math
import numbers
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from shardline import _arguments, _engine
from shardline._base.errors import UsageError

LEAST_CROP_AREA = {"none": None, "whole": 0.85**2, "light": 0.6, "imagenet": 0.08}
ELASTIC_HOSTS = 64  # As kElasticHosts in the engine.

# Where launchers put the number of processes. SLURM_NTASKS alone proves nothing: a batch script has
# it too, and is one process.
_WORLD_SIZES = (
    "WORLD_SIZE",
    "SLURM_STEP_NUM_TASKS",
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "HOROVOD_SIZE",
)
_TRAINING_ROLES = ("chief", "master", "worker")  # In TF_CONFIG. An evaluator reads everything.

_POLL_SECONDS = 0.05  # How soon a wait notices Ctrl-C, or `close` on another thread.


class Batch(NamedTuple):
    """NumPy arrays or tensors. Any padding comes last: black, label 0, id -1 and a false mask."""

    images: Any  # uint8 [batch, height, width, 3]
    labels: Any  # int32 [batch], or multi-hot [batch, classes]
    mask: Any  # bool [batch]
    ids: Any  # int64 [batch], record numbers in the split


def allows_elastic(global_batch_size: int, hosts: int) -> bool:
    """Whether `order="elastic"` can share batches of that size between that many hosts."""
    return hosts > 0 and math.gcd(global_batch_size, ELASTIC_HOSTS) % hosts == 0


@dataclass(frozen=True, eq=False)
class LoadOptions:
    """The arguments of `Dataset.batches`, checked."""

    split: str
    records: int
    batch_size: int
    size: tuple[int, int]  # (height, width)
    training: bool
    threads: int
    augment: str = "light"
    flip: bool = True
    eval_crop: str = "center"
    seed: int = 0
    epochs: int | None = 1
    start_step: int = 0
    host: int = 0
    hosts: int = 1
    epoch: int = 0
    drop_remainder: bool = False
    pad: bool = False
    policy: str = "none"
    erase: float = 0.0
    order: str = "static"
    subset: Any = 1.0  # A share, or an array of ids.
    sample: Any = "none"  # A name, or an array of weights.

    def __post_init__(self) -> None:
        def settle(name: str, check: Callable[..., object], *limits: object) -> None:
            object.__setattr__(self, name, check(name, getattr(self, name), *limits))

        settle("training", _arguments.flag)
        settle("flip", _arguments.flag)
        settle("augment", _arguments.choice, LEAST_CROP_AREA)
        settle("eval_crop", _arguments.choice, ("center", "full", "pad"))
        settle("batch_size", _arguments.whole, 1, 2**24)
        settle("size", _arguments.size)
        settle("seed", _arguments.whole, 0, 2**64 - 1)
        if self.epochs is not None:
            settle("epochs", _arguments.whole, 0, 2**62)
        settle("start_step", _arguments.whole, 0, 2**62)
        settle("hosts", _arguments.whole, 1, 2**24)
        settle("host", _arguments.whole, 0, self.hosts - 1)
        settle("threads", _arguments.whole, 0, 1024)
        settle("epoch", _arguments.whole, 0, 2**61)
        settle("drop_remainder", _arguments.flag)
        settle("pad", _arguments.flag)
        settle("policy", _arguments.choice, ("none", "trivial", "rand"))
        settle("erase", _arguments.fraction)
        settle("order", _arguments.choice, ("static", "elastic"))
        settle("subset", _subset)
        settle("sample", _sample)
        if self.order == "elastic" and not allows_elastic(self.global_batch_size, self.hosts):
            raise UsageError(
                f'order="elastic" needs a number of hosts that divides {ELASTIC_HOSTS}, and hosts '
                f'is {self.hosts}. order="static" takes any'
            )
        if self.steps_per_epoch == 0:
            raise UsageError(
                f"drop_remainder leaves nothing of {self.epoch_records} records. Use a smaller "
                "batch_size, or keep the remainder"
            )
        if self.pad or self.records_on(self.hosts - 1) >= self.steps_per_epoch:
            return
        if self.order == "elastic" and self.steps_per_epoch == 1:
            # The one global batch has the same images in either order, and this one shares them.
            object.__setattr__(self, "order", "static")
        if self.records_on(self.hosts - 1) < self.steps_per_epoch:
            raise UsageError(
                f"{self.epoch_records} records cannot give each of {self.hosts} hosts an image in "
                "every step. Pass pad=True, and leave out the images that are marked as padding"
            )

    @property
    def global_batch_size(self) -> int:
        return self.hosts * self.batch_size

    @property
    def epoch_records(self) -> int:
        """On all hosts together."""
        if isinstance(self.subset, float):
            return max(1, int(self.subset * self.records + 0.5))
        return len(self.subset)

    @property
    def steps_per_epoch(self) -> int:
        full, rest = divmod(self.epoch_records, self.global_batch_size)
        return full + (rest > 0 and not self.drop_remainder)

    def records_on(self, host: int) -> int:
        """In an epoch, with any remainder that is dropped."""
        turn = self.batch_size if self.order == "elastic" else 1
        rounds, rest = divmod(self.epoch_records, turn * self.hosts)
        return rounds * turn + min(turn, max(0, rest - host * turn))

    def records_before(self, step: int) -> int:
        """On this host. One that has nothing for the last step divides the batch before in two."""
        records = self.records_on(self.host)
        before = min(step * self.batch_size, records)
        would_be_empty = step + 1 == self.steps_per_epoch and before == records and not self.pad
        return before - self.batch_size // 2 if would_be_empty else before

    @property
    def steps(self) -> int | None:
        """From `start_step` to the end, if there is one."""
        if self.epochs is None:
            return None
        return max(0, self.epochs * self.steps_per_epoch - self.start_step)

    @property
    def host_records(self) -> range:
        """This host's run within an epoch, in the static order."""
        each, spare = divmod(self.epoch_records, self.hosts)
        start = self.host * each + min(self.host, spare)
        return range(start, start + each + (self.host < spare))


class EpochCounter:
    """Gives each pass over the data the epochs that follow those of the pass before."""

    def __init__(self) -> None:
        self.name = uuid.uuid4().hex  # Of the variable in which the tf engine counts.
        self.next = 0

    def advance(self, request: LoadOptions) -> LoadOptions:
        first, self.next = self.next, self.next + (request.epochs or 1)
        return replace(request, epoch=request.epoch + first)


def require_share(host: int | None, hosts: int | None) -> None:
    """Stops a process that shares its job with others, unless it says which records are its own."""
    if hosts is not None and (host is not None or not isinstance(hosts, numbers.Real) or hosts < 2):
        return
    for processes, witness, rank in _launchers():
        if processes > 1:
            raise UsageError(
                f"{witness} says that {processes} processes share this job, and each would read "
                f"the same records. Pass host={rank}, hosts={processes} to give each its share, "
                "or hosts=1 to read every record in this process"
            )


def require_lasting_count() -> None:
    """A DataLoader's worker usually gets a copy of the count of epochs, and dies with it."""
    if _dataloader_worker():
        raise UsageError(
            "a worker of PyTorch's DataLoader cannot count the epochs, so each would repeat the "
            "first. Pass epoch=N, or call batches() with no DataLoader: it has threads of its own"
        )


def _dataloader_worker() -> Any:
    data = sys.modules.get("torch.utils.data")
    return data and data.get_worker_info()


def _launchers() -> Iterator[tuple[int, str, str]]:
    """A number of processes, what gives that number, and where a program finds its rank."""
    for name in _WORLD_SIZES:
        if (value := os.environ.get(name, "")).isdecimal():
            yield int(value), name, "RANK"
    if os.environ.get("SLURM_PROCID", "0") != "0" and (tasks := os.environ.get("SLURM_NTASKS")):
        yield int(tasks), "SLURM_NTASKS", "RANK"
    yield _tensorflow_workers(), "TF_CONFIG", "RANK"
    # A framework that the program has not imported has no ranks.
    group = sys.modules.get("torch.distributed")
    if group and group.is_available() and group.is_initialized():
        yield group.get_world_size(), "torch.distributed", "torch.distributed.get_rank()"
    if worker := _dataloader_worker():
        yield worker.num_workers, "PyTorch's DataLoader", "get_worker_info().id"
    if (jax := sys.modules.get("jax")) and getattr(jax.distributed, "is_initialized", bool)():
        yield jax.process_count(), "jax.distributed", "jax.process_index()"


def _tensorflow_workers() -> int:
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        if config["task"]["type"] not in _TRAINING_ROLES:
            return 1
        return sum(len(config["cluster"].get(role, ())) for role in _TRAINING_ROLES)
    except (AttributeError, KeyError, TypeError, ValueError):
        return 1  # TensorFlow could not form a cluster from it either.


def _subset(name: str, value: Any) -> Any:
    wanted = "a share over 0 and at most 1, or a list of record ids"
    if not isinstance(value, numbers.Real):
        return _arguments.vector(name, value, "iu", "int64", wanted)
    if (share := _arguments.fraction(name, value)) == 0:
        raise UsageError(f"{name} is 0; it must be {wanted}")
    return share


def _sample(name: str, value: Any) -> Any:
    if isinstance(value, str):
        return _arguments.choice(name, value, ("none", "balanced", "sqrt"))
    wanted = '"balanced", "sqrt" or a weight for each record'
    return _arguments.vector(name, value, "biuf", "float64", wanted)


class Batches(Iterator[Batch]):
    """Batches from the native loader, whose threads stop when this is closed or dropped."""

    def __init__(
        self, native_dataset: Any, request: LoadOptions, multi_label: bool, outage: float = 0
    ) -> None:
        # Not from inside the module, where a daemon thread could not be stopped at exit.
        importlib.import_module("numpy")
        self._outage = outage
        self._dataset = native_dataset
        self._request = request
        self._multi_label = multi_label
        self._taken = 0
        self._start()

    def _start(self) -> None:
        request = replace(self._request, start_step=self._request.start_step + self._taken)
        self._loader = _engine.native().Loader(self._dataset, request, self._outage)
        self._process = os.getpid()

    def wait(self, seconds: float) -> bool:
        """Whether `next` would return at once, after waiting up to `seconds` for that."""
        if self._loader is not None and self._process != os.getpid():
            self._start()  # Threads do not survive a fork.
        try:
            return (loader := self._loader) is None or bool(loader.wait(seconds))
        finally:
            loader = None  # A traceback that held it would keep its threads running.

    def __next__(self) -> Batch:
        try:
            while not self.wait(_POLL_SECONDS):
                pass
        except KeyboardInterrupt:
            self.close()
            raise
        arrays = (loader := self._loader) and loader.next()
        if arrays is None:
            self.close()
            raise StopIteration
        self._taken += 1
        images, labels, mask, ids = arrays
        return Batch(images, labels if self._multi_label else labels[:, 0], mask, ids)

    def __len__(self) -> int:
        """All the batches, those already taken included."""
        if self._request.steps is None:
            raise TypeError("with epochs=None there is no end, and so no length")
        return self._request.steps

    def __bool__(self) -> bool:
        return True

    def close(self) -> None:
        self._loader = None
