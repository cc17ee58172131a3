"""A training job for Vertex AI, as cpp/shardline/job/cloud describes it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from shardline._base.escapes import unescape
from shardline.cloud.jobs import digest as digest  # The first release had it here.


@dataclass(frozen=True)
class Machine:
    name: str  # As --accelerator spells it.
    kind: str  # cpu, gpu or tpu.
    machine_type: str
    accelerator_type: str | None
    accelerator_count: int | None
    tpu_topology: str | None
    pod: bool
    workers: int
    boot_disk: str | None = None

    def __str__(self) -> str:
        return f"{self.workers} x {self.name}" if self.workers > 1 else self.name


@dataclass(frozen=True)
class Cloud:
    """Empty text means not given. Paths are escaped."""

    project: str
    region: str
    image: str
    wheel: str
    package: str
    requirements: str
    spot: bool
    service_account: str
    labels: dict[str, str]
    time_limit: int  # Seconds; 0 for Vertex AI's own.
    register: bool
    serving_image: str
    wait: bool
    dry_run: bool
    flex_start: bool = False
    reservation: str = ""
    stall_limit: float = 1800  # Seconds; 0 for none.
    job_spec: str = ""
    pip_index_url: str = ""
    skip_checks: bool = False
    package_data: Sequence[str] = ()


@dataclass(frozen=True)
class Request:
    train: dict[str, Any]  # The description that `shardline train` would run.
    machine: Machine
    cloud: Cloud

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> "Request":
        machine = {field.name: description["machine"].get(field.name) for field in fields(Machine)}
        return cls(description["train"], Machine(**machine), Cloud(**description["cloud"]))

    @property
    def dataset(self) -> str:
        return unescape(self.train["dataset"])

    @property
    def output(self) -> str:
        return unescape(self.train["output"])

    @property
    def model(self) -> str:
        return unescape(self.train["options"]["model"])

    @property
    def restart(self) -> bool:
        return bool(self.train["runtime"]["restart"])

    @property
    def on_jax(self) -> bool:
        return bool(self.train["runtime"].get("backend") == "jax")

    @property
    def needs_servers(self) -> bool:
        """Whether one coordinator drives a TensorFlow server on each of a Pod's hosts."""
        return self.machine.pod and not self.on_jax

    @property
    def has_own_model(self) -> bool:
        return re.fullmatch(r"[\w.]+:\w+", self.model) is not None

    @property
    def has_built_in_model(self) -> bool:
        return self.model in ("small", "resnet50_v1.5")

    @property
    def starts_pretrained(self) -> bool:
        return self.train["options"]["weights"] in ("auto", "pretrained")

    @property
    def staged_model(self) -> str | None:
        """Where the files go that a replica would otherwise fetch from a model hub."""
        if self.has_built_in_model or self.has_own_model:
            return None
        return f"{self.output}/staging/model-{digest(self.model, self.starts_pretrained)}"

    @property
    def has_preset(self) -> bool:
        """An address, or a name such as resnet_18_imagenet. No Keras Application's has a _."""
        named = "_" in self.model and not self.has_built_in_model and not self.has_own_model
        return named or "://" in self.model
