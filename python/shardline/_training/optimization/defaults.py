"""Settles the options whose defaults depend on the weights that a run starts from.

docs/models/training.md has the table, and the published recipes behind it.
"""

import dataclasses
import math
from typing import NamedTuple

from shardline._base.types import JsonObject
from shardline._training.plan import Options

SETTLED = (
    "learning_rate",
    "head_learning_rate",
    "layer_decay",
    "clip_norm",
    "batch_statistics",
    "select_by",
)
SOFTENING = 2  # The temperature at which a student is compared with its teacher.
_MOST_HEAD_BOOST = 100
_SHORT_RUN = 1000  # Steps.


class Start(NamedTuple):
    warm: bool  # From pretrained weights, or from an earlier run.
    pretrained: bool = False  # Also by way of an earlier run.
    fitted_head: bool = False


def settle(options: Options, start: Start, total_steps: int, multi_label: bool) -> Options:
    sgd, batch = options.optimizer == "sgd", options.batch_size * options.accumulate
    small = options.model == "small"

    def scaled(for_sgd: float, for_adamw: float, most_for_sgd: int = 512) -> float:
        """Both are for a batch of 256."""
        if sgd:
            return for_sgd * min(batch, most_for_sgd) / 256
        return for_adamw * math.sqrt(min(batch, 1024) / 256)

    fine_tuning = scaled(0.01, 2e-3 if small else 1e-4)
    # AdamW moves a weight by about the rate in each step, and a new head has a fixed way to go.
    new_head = scaled(0.1, 0) if sgd else min(max(5 / max(total_steps, 1), 1e-3), 0.02)
    head = fine_tuning if start.fitted_head else new_head
    if options.freeze_backbone:
        rate = head
    else:
        rate = fine_tuning if start.warm else scaled(0.1, 0.01 if small else 2e-3, 8192)
    tunes_pretrained = start.pretrained and not options.freeze_backbone
    # New statistics would change the features under the fitted head, faster than it could follow.
    keeps_statistics = start.fitted_head and total_steps < _SHORT_RUN
    return _filled(
        options,
        rate,
        head if start.warm and not start.fitted_head else 0,
        layer_decay=0.8 if tunes_pretrained else 1.0,
        clip_norm=1.0 if tunes_pretrained else 0.0,
        batch_statistics="keep" if keeps_statistics else "update",
        select_by="map" if multi_label else "accuracy",
    )


def settle_as_first_release(options: Options, warm: bool) -> Options:
    """For its checkpoints, which do not record the values that they used."""

    def scaled(for_sgd: float, for_adamw: float) -> float:
        if options.optimizer == "sgd":
            return for_sgd * options.batch_size / 256
        return for_adamw * math.sqrt(options.batch_size / 64)

    small, head = options.model == "small", scaled(0.1, 0.05)
    rate = scaled(0.01, 1e-3 if small else 2e-4) if warm else scaled(0.1, 5e-3 if small else 1e-3)
    return _filled(
        options,
        head if options.freeze_backbone else rate,
        head if warm else 0,
        layer_decay=1.0,
        clip_norm=0.0,
        batch_statistics="update",
        select_by="accuracy",
    )


def _filled(options: Options, rate: float, head_rate: float, **values: float | str) -> Options:
    rate = rate if options.learning_rate is None else options.learning_rate
    if options.freeze_backbone:
        head_rate = rate
    values["learning_rate"] = rate
    values["head_learning_rate"] = min(max(head_rate, rate), _MOST_HEAD_BOOST * rate)
    open_ones: JsonObject = {
        name: values[name] for name in SETTLED if getattr(options, name) is None
    }
    return dataclasses.replace(options, **open_ones)
