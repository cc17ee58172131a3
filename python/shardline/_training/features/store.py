"""Features by the hash of their image, in a folder or a bucket, as docs/models/features.md says.

Parts are only ever added, and are named after what they hold. So a killed run loses the part under
way and no other, and runs may share a store.
"""

import hashlib
import json
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from shardline._base.arrays import Array
from shardline._base.console import say
from shardline._base.errors import ShardlineError
from shardline._base.progress import Progress
from shardline._storage.arrays import DAMAGED_NPZ, read_arrays, write_arrays
from shardline._storage.folders import Folder

_PART_BYTES = 64 << 20
_PART_SECONDS = 60
_SAME_FEATURES = 0.05  # Of their length. Devices and precisions differ by less.


class Store:
    def __init__(
        self, root: Folder, settings: object, weights: Sequence[Array], probe: Array
    ) -> None:
        """`probe` holds the features of a fixed image, which tell of a change in a model's code."""
        digest = hashlib.sha256(json.dumps(settings).encode())
        for weight in weights:
            # Position embeddings are interpolated as a model loads, so they vary with the CPU.
            if weight.ndim != 3 or len(weight) > 1:
                digest.update(np.ascontiguousarray(weight).data)
        self.folder = root / digest.hexdigest()[:16]
        self._root, self._probe, self.width = root, probe, len(probe)
        self._pending: list[tuple[Array, Array]] = []
        self._since = time.monotonic()
        self._read: set[str] = set()

    def __getstate__(self) -> dict[str, object]:
        """A worker only adds to it."""
        return vars(self) | {"_read": set(), "_pending": []}

    def __str__(self) -> str:
        return str(self._root)

    def read(self, take: Callable[[Array, Array], None]) -> None:
        """Gives `take` the hashes and features of each part that it has not read before."""
        names = [n for n in self.folder.names() if n.endswith(".npz") and n not in self._read]
        self._read.update(names)
        with Progress("Reading features", len(names)) as progress:
            for name in progress.counting(names):
                try:
                    part = read_arrays(self.folder, name)
                    probe, hashes, features = part["probe"], part["hashes"], part["features"]
                except DAMAGED_NPZ as error:
                    say(
                        f"warning: {self.folder / name} is damaged ({error}), so it is computed "
                        "again"
                    )
                    self.folder.delete(name)
                    continue
                if self._is_ours(probe):
                    take(hashes, features)

    def require_room(self, images: int) -> None:
        """Before hours go into computing them."""
        if self.folder.is_in_bucket or not images:
            return
        nearest = next(place for place in Path(str(self.folder)).parents if place.exists())
        if (needed := 4 * self.width * images) > (free := shutil.disk_usage(nearest).free):
            raise ShardlineError(
                f"the features need {needed / 1e9:,.1f} GB in {self}, which has {free / 1e9:,.1f} "
                "GB free. Make room, or keep them in another folder or a bucket: train and run "
                "take it as --features"
            )

    def add(self, hashes: Array, features: Array) -> None:
        self._pending.append((hashes, features))
        full = sum(part.nbytes for _, part in self._pending) >= _PART_BYTES
        if full or time.monotonic() - self._since >= _PART_SECONDS:
            self.flush()

    def flush(self) -> None:
        pending, self._pending, self._since = self._pending, [], time.monotonic()
        if not pending:
            return
        hashes, features = map(np.concatenate, zip(*pending, strict=True))
        name = hashlib.sha256(hashes.tobytes() + self._probe.tobytes()).hexdigest()[:16]
        part = {"probe": self._probe, "hashes": hashes, "features": features}
        write_arrays(self.folder, f"{name}.npz", part)

    def _is_ours(self, probe: Array) -> bool:
        return probe.shape == self._probe.shape and bool(
            np.linalg.norm(probe - self._probe) <= _SAME_FEATURES * np.linalg.norm(probe)
        )
