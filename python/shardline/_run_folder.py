"""A run's folder, as cpp/shardline/run/folder.h lays it out."""

import functools
import json
import os
from typing import Any, Literal

from shardline import _engine
from shardline._base.errors import ShardlineError
from shardline._storage.folders import Folder, open_folder

Item = Literal[
    "dataset",
    "staging",
    "pipeline",
    "cloud_job",
    "progress",
    "failure",
    "superseded",
    "search",
    "options",
    "trained_on",
    "features",
    "logs",
    "best",
    "checkpoints",
    "scores",
    "model",
    "dataset_note",
    "comparison",
    "decision",
    "speed",
    "report",
    "undecided",
    "metrics",
    "audit_page",
    "audit",
    "serving",
]
GRAPH = "saved_model.pb"  # Without it, a model is visibly not there.
_MOVED_BY_VERTEX = {"checkpoints": "AIP_CHECKPOINT_DIR", "logs": "AIP_TENSORBOARD_LOG_DIR"}


@functools.cache
def name_of(item: Item) -> str:
    return str(json.loads(_engine.native().run_layout())[item])


class RunFolder:
    def __init__(self, location: str, outage: float = 120) -> None:
        self.root = open_folder(location, outage)
        self.outage = outage

    @classmethod
    def around(cls, model: str) -> "RunFolder":
        """The folder that holds that model's."""
        return cls(model.rpartition("/")[0] or "/")

    def __str__(self) -> str:
        return str(self.root)

    def path(self, item: Item) -> str:
        return f"{self}/{name_of(item)}"

    def folder(self, item: Item) -> Folder:
        moved = os.environ.get(_MOVED_BY_VERTEX.get(item, ""))
        return open_folder(moved, self.outage) if moved else self.root / name_of(item)

    def has(self, item: Item) -> bool:
        return self.folder(item).has(GRAPH) if item == "model" else self.root.has(name_of(item))

    def read_text(self, item: Item) -> str | None:
        return self.root.read_text(name_of(item))

    def read_json(self, item: Item) -> Any:
        """None if it is not there."""
        try:
            return json.loads(self.read_text(item) or "null")
        except ValueError as error:
            raise ShardlineError(
                f"{self.path(item)} is damaged ({error}). Delete it, and repeat the command"
            ) from error

    def write_text(self, item: Item, text: str) -> None:
        self.root.write_text(name_of(item), text)

    def write_json(self, item: Item, value: object) -> None:
        self.write_text(item, json.dumps(value, indent=2) + "\n")

    def delete(self, *items: Item) -> None:
        for item in items:
            self.root.delete(f"{name_of(item)}/{GRAPH}" if item == "model" else name_of(item))

    @property
    def is_finished(self) -> bool:
        return self.has("metrics") and self.has("model") and not self.has("superseded")

    def settle(self) -> bool:
        """For a finished one of a series: carries out its decision. Whether OUTPUT now means it."""
        return bool(_engine.native().settle(os.fsencode(str(self)), self.outage))

    def supersede(self) -> None:
        """Its model and metrics stay in use until the run that follows is ready to replace them."""
        if self.has("metrics") or self.has("model"):
            self.write_text("superseded", "")
        self.delete("scores", "audit", "audit_page")
