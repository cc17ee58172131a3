"""Checkpoints: a file each, whole or absent. docs/models/checkpoints.md has the format."""

import hashlib
import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypedDict

import numpy as np

from shardline._base.arrays import Array, Weights
from shardline._base.console import say
from shardline._base.errors import ShardlineError
from shardline._base.types import JsonObject
from shardline._run_folder import RunFolder
from shardline._storage.arrays import DAMAGED_NPZ, read_arrays, write_arrays
from shardline._training.optimization.defaults import SETTLED
from shardline._training.plan import option_changes

VERSION = 2
_NAME = re.compile(r"step-\d{12}\.npz")
_BEST_NAME = re.compile(r"epoch-\d+-[0-9a-f]{16}\.npz")
_KEPT = 2
# The fields of `History` that a header holds.
_IN_HEADER = ("epochs", "running", "best_epoch", "speed", "head", "seconds", "mirrors", "is_cut")
_WAYS_OUT = "choose another OUTPUT, or add --restart to discard it"


# An epoch's figures, by their tags in TensorBoard, such as "validation/loss", and its "epoch".
Row = dict[str, float]


class Speed(TypedDict, total=False):
    """Empty until some steps have been timed."""

    images_per_second: float
    input_wait: float  # A share of the time.
    hardware: str


class Order(TypedDict, total=False):
    """What decides which batch a step gets, besides the options."""

    order: Literal["elastic", "features"]  # Without it, the order depends on `hosts`.
    engine: str
    hosts: int


@dataclass
class History:
    """What training has shown so far."""

    epochs: list[Row] = field(default_factory=list)  # A row for each finished one.
    running: list[float] = field(default_factory=list)  # The `Sums` of the epoch under way.
    best_epoch: int = 0  # From 1, by validation; 0 when there is none.
    best_weights: Weights = field(default_factory=list)
    speed: Speed = field(default_factory=Speed)  # As last measured.
    head: Row = field(default_factory=dict)  # The row of a fitted head, as epoch 0.
    seconds: float = 0.0  # Spent on the run, in all its processes.
    mirrors: bool = False  # Images have been seen to keep their class in a mirror.
    is_cut: bool = False  # By a time limit, which ended the last epoch and the training.

    @classmethod
    def from_header(cls, header: JsonObject) -> "History":
        header = {"mirrors": True, **header}  # Earlier releases did not look.
        return cls(**{name: header[name] for name in _IN_HEADER if name in header})

    def copy(self) -> "History":
        return replace(self, epochs=list(self.epochs))  # The rest is replaced, never changed.


@dataclass
class Checkpoint:
    state: dict[str, Array]  # The learner's arrays. Its step is also the position in the data.
    order: Order
    history: History
    # The options with their defaults settled. Version 1 does not record them.
    used: JsonObject | None = None

    @classmethod
    def from_header(cls, header: JsonObject) -> "Checkpoint":
        """Without its arrays."""
        return cls({}, header["order"], History.from_header(header), header.get("used"))

    def final_weights(self) -> Weights:
        """Those that are exported."""
        last = under("weight/", self.state) | under("average/", self.state)
        return self.history.best_weights or last


def has_ended(header: JsonObject) -> bool:
    options, done = header["options"], len(header["epochs"])
    validated = done % options.get("validate_every", 1) == 0
    is_stale = validated and 0 < options["patience"] <= done - header["best_epoch"]
    return bool(done >= options["epochs"] or is_stale or header.get("is_cut"))


def exported_epoch(header: JsonObject) -> int:
    """0 for the fitted head."""
    keeps_head = header["options"].get("keep_head") and "validation/loss" in header["head"]
    best: int = header["best_epoch"]
    return best if best or keeps_head else len(header["epochs"])


class Checkpoints:
    """Those of one run, which its dataset and its options identify."""

    def __init__(self, run: RunFolder, dataset: str, options: JsonObject) -> None:
        """`dataset` is its fingerprint."""
        self.folder = run.folder("checkpoints")
        self._run = run
        self._best_folder = run.folder("best")  # Checkpoints share the best weights.
        self._best: tuple[Weights, str | None] = ([], None)  # As last stored, and the file's name.
        self._best_files: dict[str, str | None] = {}  # By checkpoint.
        self._dataset = dataset
        self._options = options

    def header(self, checkpoint: Checkpoint) -> JsonObject:
        return {
            "version": VERSION,
            "dataset": self._dataset,
            "options": self._options,
            "order": checkpoint.order,
            **{name: getattr(checkpoint.history, name) for name in _IN_HEADER},
            "used": checkpoint.used,
        }

    def final_header(self) -> JsonObject | None:
        """For a complete run: that of its last checkpoint, even if that has been deleted since.

        Nothing if this run goes on from there. Raises if that run is another.
        """
        header: JsonObject | None = None
        if scores := self._run.read_json("scores"):
            header = scores["training"]
        elif self.names():  # Up to release 0.2.0, a run kept no scores.
            checkpoint = self.latest()
            header = self.header(checkpoint) if checkpoint else None
            return header if header and has_ended(header) else None
        elif note := self._run.read_json("dataset_note"):
            used = self._run.read_json("options")
            identity = {"dataset": note["fingerprint"], "options": as_given(used, self._options)}
            header = {**self.header(Checkpoint({}, {}, History(), used)), **identity}
        if not header or self._is_only_our_start(header):
            return None
        self._check_is_ours(header, f"the model in {self._run}")
        return header

    def latest(self) -> Checkpoint | None:
        """The newest sound checkpoint. Raises if it belongs to another run."""
        names = self.names()
        for name in reversed(names):
            try:
                return self._read(name)
            except DAMAGED_NPZ as error:
                say(f"warning: {self.folder / name} is damaged: {error}")
        if names:
            raise ShardlineError(
                f"every checkpoint in {self.folder} is damaged. Add --restart to start again"
            )
        return None

    def save(self, checkpoint: Checkpoint) -> None:
        header = {**self.header(checkpoint), "best": self._store_best(checkpoint)}
        arrays: dict[str, Array] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
        arrays |= {f"state/{name}": value for name, value in checkpoint.state.items()}
        name = f"step-{checkpoint.state['step']:012}.npz"
        write_arrays(self.folder, name, arrays)
        self._best_files[name] = self._best[1]

        # Any with a later step is damaged, or from before an epoch was restarted.
        names = self.names()
        kept = [other for other in names if other <= name][-_KEPT:]
        for other in set(names) - set(kept):
            self.folder.delete(other)
        self._best_files = {other: self._best_files.get(other) for other in kept}
        self._drop_unused_best()

    def discard(self) -> None:
        for name in self.names():
            self.folder.delete(name)
        self._drop_unused_best()

    def _store_best(self, checkpoint: Checkpoint) -> str | None:
        best = checkpoint.history.best_weights
        if not best:
            self._best = (best, None)
        elif best is not self._best[0]:
            named = best
            if not isinstance(named, Mapping):  # In the order of the state's weights.
                named = dict(zip(under("weight/", checkpoint.state), named, strict=True))
            digest = hashlib.sha256()
            for value in named.values():
                digest.update(value.tobytes())
            name = f"epoch-{checkpoint.history.best_epoch}-{digest.hexdigest()[:16]}.npz"
            write_arrays(self._best_folder, name, named)
            self._best = (best, name)
        return self._best[1]

    def _drop_unused_best(self) -> None:
        for name in filter(_BEST_NAME.fullmatch, self._best_folder.names()):
            if name not in self._best_files.values():
                self._best_folder.delete(name)

    def _read_best(self, name: str, history: History) -> None:
        try:
            if not self._best_folder.has(name):
                raise ValueError("it is missing")
            history.best_weights = read_arrays(self._best_folder, name)
            self._best = (history.best_weights, name)
        except DAMAGED_NPZ as error:
            say(
                f"warning: cannot use {self._best_folder / name}: {error}. The run goes on, and "
                "exports the best of the epochs that are left, or else its last"
            )
            history.best_epoch, history.head = 0, {}

    def names(self) -> list[str]:
        return [name for name in self.folder.names() if _NAME.fullmatch(name)]

    def _read(self, name: str) -> Checkpoint | None:
        with self.folder.read(name) as path, path.open("rb") as file, np.load(file) as arrays:
            header = json.loads(arrays["header"].tobytes())
            is_ours = header["dataset"] == self._dataset and not self._changes(header)
            has_only_fitted = header["options"]["epochs"] and not arrays.get("state/step", 1)
            if self._is_only_our_start(header) or (has_only_fitted and not is_ours):
                return None
            self._check_is_ours(header, f"the checkpoint {self.folder / name}")
            checkpoint = replace(Checkpoint.from_header(header), state=under("state/", arrays))
            # Only version 1 has them here.
            checkpoint.history.best_weights = list(under("best/", arrays).values())
        if header.get("best"):
            self._best_files[name] = header["best"]
            self._read_best(header["best"], checkpoint.history)
        return checkpoint

    def _changes(self, header: JsonObject) -> list[str]:
        return option_changes(header["options"], self._options, header.get("used"))

    def _is_only_our_start(self, header: JsonObject) -> bool:
        """Whether it holds no more than the head that this run will fit again, and then tune."""
        before, now = header["options"], self._options
        same = header["dataset"] == self._dataset and before["model"] == now["model"]
        return bool(same and before.get("head_only") and now.get("keep_head"))

    def _check_is_ours(self, header: JsonObject, subject: str) -> None:
        if header["version"] not in range(1, VERSION + 1):
            raise ShardlineError(
                f"{subject} has version {header['version']}, but this Shardline reads up to "
                f"version {VERSION}. Upgrade Shardline, {_WAYS_OUT}"
            )
        if header["dataset"] != self._dataset:
            raise ShardlineError(
                f"{subject} was made for another dataset. Use that one, {_WAYS_OUT}"
            )
        if changes := self._changes(header):
            advice = f"Use the same ones, {_WAYS_OUT}"
            longer = self._options["epochs"] > header["options"]["epochs"]
            if longer and has_ended(header) and self._run.has("model"):
                advice = (
                    "That run has finished. To train its model for longer, choose a new OUTPUT "
                    f"and give --weights {shlex.quote(str(self._run))}"
                )
            raise ShardlineError(
                f"{subject} was made with other options ({'; '.join(changes)}). {advice}"
            )


def as_given(used: JsonObject, now: JsonObject) -> JsonObject:
    """options.json holds what was used. This leaves open again whatever `now` leaves open."""
    left_open = {name: None for name in SETTLED if now.get(name) is None}
    if now["weights"] == "auto" and used.get("weights") in ("none", "pretrained"):
        return {**used, **left_open, "weights": "auto"}
    return {**used, **left_open}


def under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Those whose names start with `prefix`, by the rest of their names."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
