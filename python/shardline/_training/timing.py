"""Shares out what is left of --time-limit."""

import math
from typing import NamedTuple

from shardline._base.console import duration
from shardline._base.errors import UsageError
from shardline._dataset import Dataset
from shardline._training.backends.base import Devices
from shardline._training.plan import Plan

_FEWEST_IMAGES = 200  # Of each split.
_SCORING_SHARE = 0.45
_FEATURES_SHARE = 0.3


class Allowance(NamedTuple):
    most_scored: float = math.inf  # Images of each split.
    most_fitted: float = math.inf  # Images whose features are computed for the head.
    after_training: float = 0  # Seconds.


def finishing_seconds(plan: Plan, devices: Devices) -> float:
    """Enough for a slow machine to export a model, compare it and write the report."""
    seconds = 8 if plan.options.model == "small" else 14
    return seconds * (1 + (devices.backend == "jax") + 0.6 * bool(plan.previous))


def allowance(plan: Plan, dataset: Dataset, devices: Devices, pace: float) -> Allowance:
    """`pace` is the seconds that it takes to score an image."""
    finishing = finishing_seconds(plan, devices)
    spare = plan.seconds_left - finishing
    # Validation is scored for the last epoch and for calibration too, and test for a comparison.
    passes = {
        "train": 1,
        "validation": 3 if plan.options.epochs else 1,
        "test": 3 if plan.previous else 1,
    }

    def scoring(most: float) -> float:
        return pace * sum(
            passes[s] * min(split.records, most) for s, split in dataset.splits.items()
        )

    if (needed := scoring(_FEWEST_IMAGES) / 2) > spare + finishing / 3:
        limit = plan.runtime.time_limit
        raise UsageError(
            f"--time-limit is too short for any model here. Give at least "
            f"{duration(1.5 * (limit + needed - spare))}"
        )
    most = float(max(split.records for split in dataset.splits.values()))
    while most > _FEWEST_IMAGES and scoring(most) > _SCORING_SHARE * spare:
        most *= 0.9
    fitted = max(_FEATURES_SHARE * spare / pace, _FEWEST_IMAGES)
    return Allowance(math.ceil(most), math.ceil(fitted), finishing + scoring(most))
