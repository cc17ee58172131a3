"""The ways to load a dataset."""

import dataclasses
import os
from collections.abc import Iterable
from typing import Any

from shardline import _arguments, loading
from shardline._base.errors import UsageError, did_you_mean, import_extra
from shardline._packed import DEFAULT_OUTAGE, Packed

Size = int | tuple[int, int]

_NONE_MEANS_DEFAULT = ("epoch", "start_step", "host", "hosts", "policy", "subset", "sample")


class Dataset(Packed):
    """A finished dataset in a folder or bucket. It holds nothing open, and can be pickled.

    It stands for the dataset that was there when it was opened. If another takes its place, reading
    raises `ShardlineError`, in every copy of this object too.
    """

    def steps(self, split: str, batch_size: int, hosts: int = 1, **options: Any) -> int:
        """Batches in one epoch of `batches` with these `options`; the same on every host."""
        options |= {"hosts": hosts, "pad": True}  # Which changes no count, and suits any hosts.
        return self._request(split, batch_size, **options).steps_per_epoch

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
        host: int | None = None,
        hosts: int | None = None,
        threads: int | None = None,
        epoch: int | None = None,
        drop_remainder: bool = False,
        pad: bool = False,
        policy: str | None = None,
        erase: float = 0.0,
        order: str = "static",
        subset: float | Iterable[int] | None = None,
        sample: str | Iterable[float] | None = None,
    ) -> loading.Batches:
        """Batches of NumPy arrays, decoded on native threads. Each call gives the next epoch.

        Args:
            batch_size: On this host. An epoch's last batch is short, and never empty.
            size: The side of each image in pixels, or (height, width).
            training: Shuffle and augment. By default, only for the train split.
            augment: "whole", "light" or "imagenet" for a random crop and flip, or "none".
            flip: Whether augmenting may mirror an image.
            eval_crop: "center", "full" or "pad", for images that are not cropped at random.
            epochs: None for no end.
            start_step: The batches to pass over without reading them, counted across epochs.
            host: Which of the `hosts` equal shares to read. Under a launcher such as torchrun, pass
                both, or `hosts=1` to read everything.
            threads: By default, every core that the process may use. It never changes a batch.
            epoch: The first epoch's number, from which `epochs` and `start_step` count. The same
                number always gives the same batches.
            drop_remainder: Leave out an epoch's last batch unless it is full on every host.
            pad: Fill an epoch's last batch with black images whose `mask` is false.
            policy: "trivial" for TrivialAugment or "rand" for RandAugment, when training.
            erase: The chance of random erasing, when training.
            order: "elastic" for the same global batches on any number of hosts that divides 64.
            subset: A share of the split, or record ids.
            sample: "balanced", "sqrt", or a weight for each record of the split.
        """
        arguments = {name: value for name, value in locals().items() if name != "self"}
        request, counter = self._passes(**arguments)
        return self._batches(counter.advance(request) if counter else request)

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
            engine: "native" (the default), or "tf" for stock ops alone.
            pad: Give full batches of `(images, labels, weights)`; padding has weight 0.
            options: As for `batches`.
        """
        request, counter = self._passes(split, batch_size, size, pad=pad, **options)
        if request.training and not counter:
            counter = loading.EpochCounter()  # Keras makes a pass for each epoch, even on resuming.
        return _tf_data().for_keras(self, request, counter, _choose(engine))

    def tf_batches(
        self,
        split: str = "train",
        batch_size: int = 256,
        size: Size = 224,
        *,
        engine: str | None = None,
        pad: bool = True,
        **options: Any,
    ) -> Any:
        """`batches` as a `tf.data.Dataset` of `Batch`. Without `epoch`, each pass is the next one.

        Args:
            pad: Keep the shapes static, as XLA and TPUs need. Padding has a false `mask`.
        """
        request, counter = self._passes(split, batch_size, size, pad=pad, **options)
        return _tf_data().for_loop(self, request, counter, _choose(engine))

    def _passes(
        self, split: str, batch_size: int, size: Size, **options: Any
    ) -> tuple[loading.LoadOptions, loading.EpochCounter | None]:
        """The first pass, and what moves later ones on, unless they are all the same."""
        loading.require_share(options.get("host"), options.get("hosts"))
        request = self._request(split, batch_size, size, **options)
        if not request.training or options.get("epoch") is not None:
            return request, None
        # One process may stand in for several hosts, or for runs with several seeds.
        key = request.split, request.seed, request.host, request.hosts
        resumes = request.start_step or (
            options.get("start_step") is not None and request.epochs != 1
        )
        if request.epochs == 1 and not resumes:
            loading.require_lasting_count()
        if resumes or key not in self._counters:
            self._counters[key] = loading.EpochCounter()  # Steps count from epoch 0.
        return request, self._counters[key]

    def _request(
        self,
        split: str,
        batch_size: int,
        size: Any = 224,
        *,
        training: bool | None = None,
        threads: int | None = None,
        **options: Any,
    ) -> loading.LoadOptions:
        known = [field.name for field in dataclasses.fields(loading.LoadOptions)]
        known.remove("records")
        for name in options.keys() - known:
            raise UsageError(f"there is no argument {name!r}{did_you_mean(name, known)}")
        for name in _NONE_MEANS_DEFAULT:
            if options.get(name) is None:
                options.pop(name, None)
        return loading.LoadOptions(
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
    return "native" if engine is None else _arguments.choice("engine", engine, ("native", "tf"))


def _tf_data() -> Any:
    import_extra("train", "tensorflow")
    from shardline._tf import data

    return data
