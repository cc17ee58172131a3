"""What both loader engines share, and the native engine's iterator."""

import importlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from shardline import _engine, arguments

LEAST_CROP_AREA = {"none": None, "light": 0.6, "imagenet": 0.08}

_POLL_SECONDS = 0.05  # How soon a wait notices Ctrl-C, or `close` on another thread.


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
        def settle(name: str, check: Callable[..., object], *limits: object) -> None:
            object.__setattr__(self, name, check(name, getattr(self, name), *limits))

        settle("training", arguments.flag)
        settle("flip", arguments.flag)
        settle("augment", arguments.choice, LEAST_CROP_AREA)
        settle("eval_crop", arguments.choice, ("center", "full"))
        settle("batch_size", arguments.whole, 1, 2**24)
        settle("size", arguments.whole, 1, 2**14)
        settle("seed", arguments.whole, 0, 2**64 - 1)
        if self.epochs is not None:
            settle("epochs", arguments.whole, 0, 2**62)
        settle("start_step", arguments.whole, 0, 2**62)
        settle("hosts", arguments.whole, 1, 2**24)
        settle("host", arguments.whole, 0, self.hosts - 1)
        settle("threads", arguments.whole, 0, 1024)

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


class Batches(Iterator[Batch]):
    """Batches from the native loader, whose threads stop when this is closed or dropped."""

    def __init__(
        self, native_dataset: Any, request: Request, multi_label: bool, outage: float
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
        self._loader = native.Loader(self._dataset, options, self._outage)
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
