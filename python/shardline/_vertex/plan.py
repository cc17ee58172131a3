"""Training on Vertex AI, as cpp/shardline/commands/cloud/training_plan.h has planned it."""

from types import SimpleNamespace
from typing import Any

from shardline import _engine
from shardline._base.escapes import unescape
from shardline._cloud import digest
from shardline._model.dinov2.weights import BACKBONES
from shardline._run_folder import RunFolder

COMPLETE = "complete"  # Written last among a staged model's files.

# Those of cpp/shardline/commands/cloud/vertex_options.cc.
# Empty text means not given. Paths are escaped.
VertexOptions = SimpleNamespace


class Model:
    """A --model, by the engine's rule for names."""

    def __init__(self, escaped: str) -> None:
        self.name = unescape(escaped)
        self.kind: str = _engine.native().model_kind(escaped)

    @property
    def is_downloaded(self) -> bool:
        return self.kind in ("preset", "application") or self.name in BACKBONES

    def __str__(self) -> str:
        return self.name


class VertexPlan:
    def __init__(self, planned: dict[str, Any]) -> None:
        self.json = planned
        self.train: dict[str, Any] = planned["train"]  # As `shardline train` would have it.
        self.vertex = VertexOptions(**planned["vertex"])
        self.machine = SimpleNamespace(**{"boot_disk": None} | planned["machine"])
        self.model = Model(self.train["options"]["model"])
        self.dataset = unescape(self.train["dataset"])
        self.output = unescape(self.train["output"])
        self.folder = RunFolder(self.output)
        self.restart: bool = self.train["runtime"]["restart"]
        self.on_jax: bool = self.train["runtime"]["backend"] == "jax"
        self.starts_pretrained: bool = self.train["options"]["weights"] in ("auto", "pretrained")

    @property
    def hardware(self) -> str:
        name, workers = self.machine.name, self.machine.workers
        return f"{workers} x {name}" if workers > 1 else str(name)

    @property
    def needs_servers(self) -> bool:
        """Whether one coordinator drives a TensorFlow server on each of a Pod's hosts."""
        return bool(self.machine.pod and not self.on_jax)

    @property
    def staged_model(self) -> str | None:
        """Where the files go that a replica would otherwise fetch from a model hub."""
        if not self.model.is_downloaded:
            return None
        name = digest(self.model.name, self.starts_pretrained)
        return f"{self.folder.path('staging')}/model-{name}"
