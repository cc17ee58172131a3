"""What a packed dataset holds."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from shardline import _arguments, _engine, loading
from shardline._base import escapes
from shardline._base.errors import ShardlineError, UsageError, did_you_mean

DEFAULT_OUTAGE = 900

_RENDERING = ("range", "bands", "background")


class Shard(NamedTuple):
    stem: str  # train-00000-of-00008
    records: int
    size: int


@dataclasses.dataclass(frozen=True)
class Split:
    records: int
    shards: int
    class_counts: list[int] = dataclasses.field(repr=False)
    files: list[Shard] = dataclasses.field(repr=False)

    def __getitem__(self, key: str) -> Any:
        """So that `split["records"]` reads as it does in `inspect --json`."""
        return vars(self)[key]


class Record(NamedTuple):
    encoded: bytes  # JPEG or PNG
    filename: str
    labels: list[int]


class Packed:
    """The part of `Dataset` that the loaders build on."""

    def __init__(self, path: str | os.PathLike[str], *, outage: float = DEFAULT_OUTAGE) -> None:
        name, outage = _arguments.path("path", path), _arguments.seconds("outage", outage)
        self._adopt(_engine.native().Dataset.open(name, outage), outage)

    def _adopt(self, native: Any, outage: float) -> None:
        self._native = native
        self._counters: dict[tuple[object, ...], loading.EpochCounter] = {}
        self.path = os.fsdecode(native.folder)
        self.outage = outage  # Seconds for which reading waits for a bucket that is down.
        # Names, in the order of their ids.
        self.classes: list[str] = [n.decode("utf-8", "surrogateescape") for n in native.classes]
        self.multi_label: bool = native.multi_label
        self.splits: dict[str, Split] = {}
        for name, class_counts, shards in native.splits:
            files = [Shard(*shard) for shard in shards]
            self.splits[name] = Split(
                sum(f.records for f in files), len(files), class_counts, files
            )
        self.image_size: tuple[int, int] = native.image_size  # The mean (width, height).
        self.fingerprint = _fingerprint(native.manifest)  # Changes with the content.
        # The range, bands and background that pack was given.
        self.rendering = {k: v for k, v in json.loads(native.options).items() if k in _RENDERING}

    def __repr__(self) -> str:
        splits = ", ".join(f"{name}: {split.records}" for name, split in self.splits.items())
        return f"<shardline.Dataset {self.path!r}, {len(self.classes)} classes, {splits}>"

    def __getstate__(self) -> tuple[Any, ...]:
        native = self._native
        return self.path, native.manifest, native.version, self.outage, *self._counters.items()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        path, text, version, outage, *counters = state
        self._adopt(_engine.native().Dataset.restore(os.fsencode(path), text, version), outage)
        self._counters.update(counters)

    def columns(self, split: str = "train") -> dict[str, Any]:
        """What `pack --keep-columns` carried: an array for each column, indexed by `Batch.ids`.

        Numbers come as int64 or float64, with NaN for a gap; the rest as objects, with None.
        """
        from shardline import _columns  # NumPy is slow to import.

        return _columns.read(self._sources(split))

    def filenames(self, split: str = "train") -> list[str]:
        """Each record's image/filename, indexed by `Batch.ids`. It reads no image."""
        return [escapes.unescape(source["path"]) for source in self._sources(split)]

    def _sources(self, split: str) -> Iterator[dict[str, Any]]:
        """What sources/ says about each record. Its numbers are `escapes.Number`s."""
        wanted, records = self._split(split), 0
        damage = f"the files in {self.path}/sources are damaged. `shardline verify` says which"
        for shard in range(wanted.shards):
            for line in self._native.sources(split, shard, self.outage).splitlines():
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
        numbers = _arguments.record_ids(ids, self._split(split).records)
        found = self._native.records(str(split), numbers, self.outage)
        return [Record(encoded, os.fsdecode(name), labels) for encoded, name, labels in found]

    def _batches(self, request: loading.LoadOptions) -> loading.Batches:
        return loading.Batches(self._native, request, self.multi_label, self.outage)

    def _split(self, name: str) -> Split:
        if not isinstance(name, str) or name not in self.splits:
            present = ", ".join(self.splits) + did_you_mean(str(name), self.splits)
            raise UsageError(f"{self.path} has no split {name!r}; it has {present}")
        return self.splits[name]


def _fingerprint(manifest: bytes) -> str:
    """Checkpoints store it, so it is taken from the manifest as that was written."""
    fields = json.loads(manifest)
    content = json.dumps([fields["classes"], fields["splits"]], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:16]
