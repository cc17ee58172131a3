"""What both loader engines share, and the native engine's iterator."""

import numbers
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from shardline import _engine
from shardline.errors import UsageError, did_you_mean

LEAST_CROP_AREA = {"none": None, "light": 0.6, "imagenet": 0.08}


class Batch(NamedTuple):
    """NumPy arrays or tensors. Padding comes last: black, label 0, id -1 and a false mask."""

    images: Any  # uint8 [batch, size, size, 3]
    labels: Any  # int32 [batch], or multi-hot [batch, classes]
    mask: Any  # bool [batch]
    ids: Any  # int64 [batch], record numbers in the split


@dataclass(frozen=True)
class Request:
    """The arguments of `Dataset.batches`, checked."""

    split: str
    records: int
    batch_size: int
    size: int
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

    def __post_init__(self) -> None:
        require_choice("augment", self.augment, LEAST_CROP_AREA)
        require_choice("eval_crop", self.eval_crop, ("center", "full"))
        _require_range("batch_size", self.batch_size, 1, 2**24)
        _require_range("size", self.size, 1, 2**14)
        _require_range("seed", self.seed, 0, 2**64 - 1)
        _require_range("epochs", 0 if self.epochs is None else self.epochs, 0, 2**62)
        _require_range("start_step", self.start_step, 0, 2**62)
        _require_range("hosts", self.hosts, 1, 2**24)
        _require_range("host", self.host, 0, self.hosts - 1)
        _require_range("threads", self.threads, 0, 1024)

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.records // (self.hosts * self.batch_size))

    @property
    def steps(self) -> int | None:
        """From `start_step` to the end, if there is one."""
        if self.epochs is None:
            return None
        return max(0, self.epochs * self.steps_per_epoch - self.start_step)

    @property
    def host_records(self) -> range:
        """This host's run within an epoch."""
        each, spare = divmod(self.records, self.hosts)
        start = self.host * each + min(self.host, spare)
        return range(start, start + each + (self.host < spare))


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        hint = did_you_mean(value, choices)
        raise UsageError(f"{name} is {value!r}; choose from {', '.join(choices)}{hint}")


def _require_range(name: str, value: int, low: int, high: int) -> None:
    if not isinstance(value, numbers.Integral) or not low <= value <= high:
        raise UsageError(f"{name} is {value!r}; it must be a whole number from {low} to {high}")


class Batches(Iterator[Batch]):
    """Batches from the native loader, whose threads stop when this is closed or dropped."""

    def __init__(self, native_dataset: Any, request: Request, multi_label: bool) -> None:
        self._dataset = native_dataset
        self._request = request
        self._multi_label = multi_label
        self._taken = 0
        self._start()

    def _start(self) -> None:
        native = _engine.native()
        request = replace(self._request, start_step=self._request.start_step + self._taken)
        values = vars(request) | {
            "augment": native.Augment[request.augment],
            "eval_crop": native.EvalCrop[request.eval_crop],
        }
        del values["records"]
        options = native.LoaderOptions()
        for name, value in values.items():
            setattr(options, name, value)
        self._loader = native.Loader(self._dataset, options)
        self._process = os.getpid()

    def __next__(self) -> Batch:
        if self._loader is not None and self._process != os.getpid():
            self._start()  # Threads do not survive a fork.
        try:
            arrays = None if self._loader is None else self._loader.next()
        except KeyboardInterrupt:
            self.close()
            raise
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
