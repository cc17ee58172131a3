"""A packed dataset, and the ways to read it."""

import dataclasses
import importlib
import json
import os
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from shardline import _engine, arguments, loading, manifest
from shardline._base import escapes
from shardline.errors import ShardlineError, UsageError, did_you_mean, import_extra

DEFAULT_OUTAGE = 900

Size = int | tuple[int, int]

_NONE_MEANS_DEFAULT = ("epoch", "start_step", "policy", "subset", "sample")


class Record(NamedTuple):
    encoded: bytes  # JPEG or PNG
    filename: str
    labels: list[int]


class Dataset:
    """A finished dataset in a folder or bucket. It holds nothing open, and can be pickled.

    It stands for the dataset that was there when it was opened. If another takes its place, reading
    raises `ShardlineError`, in every copy of this object too.
    """

    def __init__(self, path: str | os.PathLike[str], *, outage: float = DEFAULT_OUTAGE) -> None:
        name, outage = arguments.path("path", path), arguments.seconds("outage", outage)
        if _engine.available():
            native = _engine.native().Dataset.open(name, outage)
            self._adopt(os.fsdecode(native.folder), native.manifest, outage, native)
        else:
            folder, text = _tensorflow_module("records").read_manifest(os.fsdecode(name))
            self._adopt(folder, text, outage, None)

    def _adopt(self, path: str, text: bytes, outage: float, native: Any) -> None:
        self._native = native
        self._manifest = text
        self._first_epochs: set[object] | None = set()  # Asked for so far; None after a warning.
        self.path = path
        self.outage = outage  # Seconds for which reading waits for a bucket that is down.
        found = manifest.parse(text, path)
        self.classes = found.classes  # Names, in the order of their ids.
        self.multi_label = found.multi_label
        self.splits = found.splits
        self.image_size = found.image_size  # The mean (width, height).
        self.fingerprint = found.fingerprint  # Changes with the content.
        self.rendering = found.rendering  # The range, bands and background that pack was given.

    def __repr__(self) -> str:
        splits = ", ".join(f"{name}: {split.records}" for name, split in self.splits.items())
        return f"<shardline.Dataset {self.path!r}, {len(self.classes)} classes, {splits}>"

    def __getstate__(self) -> tuple[str, bytes, str, float]:
        return self.path, self._manifest, self._native.version if self._native else "", self.outage

    def __setstate__(self, state: tuple[str, bytes, str, float]) -> None:
        path, text, version, outage = state
        native = None
        if _engine.available():
            native = _engine.native().Dataset.restore(os.fsencode(path), text, version)
        self._adopt(path, text, outage, native)

    def steps(self, split: str, batch_size: int, hosts: int = 1, **options: Any) -> int:
        """Batches in one epoch of `batches` with these `options`; the same on every host."""
        return self._request(split, batch_size, hosts=hosts, **options).steps_per_epoch

    def batches(
        self,
        split: str = "train",
        batch_size: int = 256,
        size: Size = 224,
        *,
        training: bool | None = None,
        augment: str = "light",
        flip: bool = True,
        eval_crop: str = "center",
        seed: int = 0,
        epochs: int | None = 1,
        start_step: int | None = None,
        host: int = 0,
        hosts: int = 1,
        threads: int | None = None,
        epoch: int | None = None,
        drop_remainder: bool = False,
        policy: str | None = None,
        erase: float = 0.0,
        order: str = "static",
        subset: float | Iterable[int] | None = None,
        sample: str | Iterable[float] | None = None,
    ) -> loading.Batches:
        """Full batches of NumPy arrays, decoded on native threads.

        Args:
            batch_size: On this host. An epoch's last batch is padded, with `mask` false.
            size: The side of each image in pixels, or (height, width).
            training: Shuffle and augment. By default, only for the train split.
            augment: "light" or "imagenet" for a random crop and flip, or "none".
            flip: Whether augmenting may mirror an image.
            eval_crop: "center", "full" or "pad", for images that are not cropped at random.
            epochs: None for no end.
            start_step: The batches to pass over without reading them, counted across epochs.
            host: Which of the `hosts` equal shares to read.
            threads: By default, every core that the process may use. It never changes a batch.
            epoch: The first epoch's number, from which `epochs` and `start_step` count. Pass it
                when you call this once an epoch, or every call gives the same batches.
            drop_remainder: Leave out an epoch's last batch unless it is full on every host.
            policy: "trivial" for TrivialAugment or "rand" for RandAugment, when training.
            erase: The chance of random erasing, when training.
            order: "elastic" for the same global batches on any number of hosts that divides 64.
            subset: A share of the split, or record ids.
            sample: "balanced", "sqrt", or a weight for each record of the split.
        """
        request = self._request(
            split,
            batch_size,
            size,
            training=training,
            augment=augment,
            flip=flip,
            eval_crop=eval_crop,
            seed=seed,
            epochs=epochs,
            start_step=start_step,
            host=host,
            hosts=hosts,
            threads=threads,
            epoch=epoch,
            drop_remainder=drop_remainder,
            policy=policy,
            erase=erase,
            order=order,
            subset=subset,
            sample=sample,
        )
        batches = self._batches(request)
        self._warn_of_repeat(request, epoch, start_step)
        return batches

    def tf_dataset(
        self,
        split: str = "train",
        batch_size: int = 256,
        size: Size = 224,
        *,
        engine: str | None = None,
        pad: bool = False,
        **options: Any,
    ) -> Any:
        """A `tf.data.Dataset` of `(images, labels)` for Keras' `fit` and `evaluate`.

        Its length is known, its last batch is short, and each pass over it is a new epoch.

        Args:
            engine: "native" (the default where it is installed), or "tf" for stock ops alone.
            pad: Give full batches of `(images, labels, weights)`; padding has weight 0.
            options: As for `batches`.
        """
        request = self._request(split, batch_size, size, **options)
        self._warn_of_repeat(request, options.get("epoch"), options.get("start_step"))
        return _tensorflow_module("data").for_keras(
            self, request, _choose(engine), arguments.flag("pad", pad)
        )

    def tf_batches(
        self,
        split: str = "train",
        batch_size: int = 256,
        size: Size = 224,
        *,
        engine: str | None = None,
        **options: Any,
    ) -> Any:
        """`batches` as a `tf.data.Dataset` of `Batch` with static shapes, the same on each pass."""
        request = self._request(split, batch_size, size, **options)
        self._warn_of_repeat(request, options.get("epoch"), options.get("start_step"))
        return _tensorflow_module("data").for_loop(self, request, _choose(engine))

    def columns(self, split: str = "train") -> dict[str, Any]:
        """What `pack --keep-columns` carried: an array for each column, indexed by `Batch.ids`.

        Numbers come as int64 or float64, with NaN for a gap; the rest as objects, with None.
        """
        from shardline import columns  # NumPy is slow to import.

        return columns.read(self._sources(split))

    def filenames(self, split: str = "train") -> list[str]:
        """Each record's image/filename, indexed by `Batch.ids`. It reads no image."""
        return [escapes.unescape(source["path"]) for source in self._sources(split)]

    def _sources(self, split: str) -> Iterator[dict[str, Any]]:
        """What sources/ says about each record. Its numbers are `escapes.Number`s."""
        wanted, records = self._split(split), 0
        native = self._native or _engine.native()  # Which says what is missing.
        damage = f"the files in {self.path}/sources are damaged. `shardline verify` says which"
        for shard in range(wanted.shards):
            for line in native.sources(split, shard, self.outage).splitlines():
                try:
                    source = json.loads(line, parse_int=escapes.Number, parse_float=escapes.Number)
                except ValueError as error:
                    raise ShardlineError(damage) from error
                if source["outcome"] != "rejected":
                    records += 1
                    yield source
        if records != wanted.records:
            raise ShardlineError(damage)

    def records(self, split: str, ids: Iterable[int]) -> list[Record]:
        """The stored records with these numbers, as in `Batch.ids`."""
        numbers = arguments.record_ids(ids, self._split(split).records)
        if self._native is None:
            found = _tensorflow_module("records").fetch(self, self._split(split), numbers)
        else:
            found = self._native.records(str(split), numbers, self.outage)
        return [Record(encoded, os.fsdecode(name), labels) for encoded, name, labels in found]

    def _batches(self, request: loading.Request) -> loading.Batches:
        return loading.Batches(self._native, request, self.multi_label, self.outage)

    def _warn_of_repeat(self, request: loading.Request, epoch: object, start_step: object) -> None:
        deliberate = epoch is not None or start_step is not None
        if deliberate or not request.training or self._first_epochs is None:
            return
        if request.order_key not in self._first_epochs:
            self._first_epochs.add(request.order_key)
            return
        self._first_epochs = None
        warnings.warn(
            f"the same epoch of {request.split!r} was asked for twice, so its order and crops "
            "repeat exactly. Pass epoch= with each epoch's number, or epochs= for several in one "
            "call. To repeat it on purpose, pass epoch=0",
            stacklevel=3,
        )

    def _split(self, name: str) -> manifest.Split:
        if not isinstance(name, str) or name not in self.splits:
            present = ", ".join(self.splits) + did_you_mean(str(name), self.splits)
            raise UsageError(f"{self.path} has no split {name!r}; it has {present}")
        return self.splits[name]

    def _request(
        self,
        split: str,
        batch_size: int,
        size: Any = 224,
        *,
        training: bool | None = None,
        threads: int | None = None,
        **options: Any,
    ) -> loading.Request:
        known = [field.name for field in dataclasses.fields(loading.Request)]
        known.remove("records")
        for name in options.keys() - known:
            raise UsageError(f"there is no argument {name!r}{did_you_mean(name, known)}")
        for name in _NONE_MEANS_DEFAULT:
            if options.get(name) is None:
                options.pop(name, None)
        return loading.Request(
            records=self._split(split).records,
            split=str(split),
            batch_size=batch_size,
            size=size,
            training=split == "train" if training is None else training,
            threads=0 if threads is None else threads,
            **options,
        )


def open(path: str | os.PathLike[str], *, outage: float = DEFAULT_OUTAGE) -> Dataset:
    """Opens a dataset that `pack` has finished.

    Args:
        outage: For how many seconds opening and reading wait for a bucket that is down, before they
            raise `UnavailableError`. With 0 they fail after the usual minute of retries.
    """
    return Dataset(path, outage=outage)


def _choose(engine: str | None) -> str:
    if engine is None:
        return "native" if _engine.available() else "tf"
    engine = arguments.choice("engine", engine, ("native", "tf"))
    if engine == "native":
        _engine.native()  # To fail now, rather than inside tf.data.
    return engine


def _tensorflow_module(name: str) -> Any:
    import_extra("train", "tensorflow")
    return importlib.import_module(f"shardline.tf.{name}")
