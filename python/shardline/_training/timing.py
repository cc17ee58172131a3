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
    pace: float = 0  # Seconds to score an image.


def finishing_seconds(plan: Plan, devices: Devices) -> float:
    """Enough for a slow machine to export a model, compare it and write the report."""
    seconds = 8 if plan.options.model == "small" else 14
    return seconds * (1 + (devices.backend == "jax") + 0.6 * bool(plan.previous))


def require_enough(plan: Plan, dataset: Dataset, devices: Devices, pace: float) -> None:
    """`pace` is the seconds that it takes to score an image. Every host must call it."""
    needed = pace * _scored(plan, dataset, _FEWEST_IMAGES) / 2
    needed += 2 / 3 * finishing_seconds(plan, devices)
    if (lacking := devices.broadcast(max(needed - plan.seconds_left, 0))) > 0:
        raise UsageError(
            f"--time-limit is too short for any model here. Give at least "
            f"{duration(1.5 * (plan.runtime.time_limit + lacking))}"
        )


def allowance(plan: Plan, dataset: Dataset, devices: Devices, pace: float) -> Allowance:
    finishing = finishing_seconds(plan, devices)
    spare = plan.seconds_left - finishing
    most = float(max(split.records for split in dataset.splits.values()))
    while most > _FEWEST_IMAGES and pace * _scored(plan, dataset, most) > _SCORING_SHARE * spare:
        most *= 0.9
    fitted = max(_FEATURES_SHARE * spare / pace, _FEWEST_IMAGES)
    after = finishing + pace * _scored(plan, dataset, most)
    return Allowance(math.ceil(most), math.ceil(fitted), after, pace)


def _scored(plan: Plan, dataset: Dataset, most: float) -> float:
    """Images, if a pass over a split takes that many at most."""
    # Other passes are for the last epoch, calibration, the landmarks and a comparison.
    passes = {
        "train": 2 if plan.options.epochs else 1,
        "validation": 4 if plan.options.epochs else 1,
        "test": 3 if plan.previous else 1,
    }
    return sum(passes[name] * min(split.records, most) for name, split in dataset.splits.items())
