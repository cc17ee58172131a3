"""A training job, as cpp/cli/train_flags.cc describes it. The defaults live there."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shardline._json import unescape
from shardline.errors import UsageError

Callback = Callable[[dict[str, float]], object]  # Gets the figures of each epoch.


@dataclass(frozen=True)
class Options:
    """What is learnt. A checkpoint resumes only under the same options."""

    model: str
    weights: str  # auto, pretrained, none, or an earlier run's folder. Escaped, like `model`.
    freeze_backbone: bool
    epochs: int
    size: int
    batch_size: int  # Over all replicas.
    seed: int
    augment: str
    flip: bool
    eval_crop: str
    mixup: float
    cutmix: float
    optimizer: str
    learning_rate: float | None
    warmup_epochs: float
    weight_decay: float
    label_smoothing: float
    class_weights: str
    patience: int  # 0 never stops early.


@dataclass(frozen=True)
class Runtime:
    """Where and how it runs. These may change between a checkpoint and its resumption."""

    device: str
    tpu: str
    engine: str
    precision: str
    xla: str
    threads: int
    steps_per_call: int
    checkpoint_every: float
    restart: bool
    outage: float = 900


@dataclass(frozen=True)
class Job:
    dataset: str
    output: str
    options: Options
    runtime: Runtime
    # From Python, `model=` may be a function. `options.model` then holds its name.
    model_function: Callable[..., Any] | None = None
    callbacks: Sequence[Callback] = ()

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> "Job":
        try:
            return cls(
                unescape(description["dataset"]),
                unescape(description["output"]),
                Options(**description["options"]),
                Runtime(**description["runtime"]),
            )
        except (KeyError, TypeError) as error:
            raise UsageError(f"the job description is malformed: {error}") from error


def option_changes(saved: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """What makes `now` other work than `saved`, in words."""
    return [
        f"{name.replace('_', '-')} was {saved.get(name)}, now {value}"
        for name, value in now.items()
        if saved.get(name) != value
    ]
