"""search.json: what was tried and what won. A run resumes from it, and next week's starts there."""

import dataclasses
from collections.abc import Sequence
from typing import TypedDict, cast

from shardline._base.console import duration
from shardline._base.types import JsonObject
from shardline._dataset import Dataset
from shardline._model.dinov2.weights import BACKBONES
from shardline._model.sizes import as_flag
from shardline._run_folder import RunFolder
from shardline._training.evaluation.metrics import SplitMetrics
from shardline._training.plan import Options, Plan

_MOST_GROWTH = 2  # Of the training images, before the search is worth repeating.


class Tried(TypedDict):
    recipe: str
    accuracy: float  # On the search's own sample of held-out images, with the backbone in int8.
    loss: float
    seconds: float
    taken: bool


class Record(TypedDict):
    start: JsonObject  # The plan's options and steps.
    steps: Sequence[JsonObject]
    dataset: str  # Its fingerprint.
    images: int  # In train, when the search was made.
    time_limit: float  # Seconds, or 0.
    is_inherited: bool  # From the run before.
    trials: list[Tried]
    options: JsonObject  # The winner's.
    cross_validation: SplitMetrics | None
    blocks: list[int]  # Those that are read, from the top down.
    queries: str  # A float32 matrix for each, in base64. Empty for a model from scratch.


def is_needed(plan: Plan) -> bool:
    """Even with no steps to climb, DINOv2 has to learn how it is read."""
    options = plan.options
    return (
        options.model in BACKBONES and options.weights in ("auto", "pretrained") and not plan.found
    )


def recalled(plan: Plan, dataset: Dataset, folder: RunFolder) -> Record | None:
    """This run's own, or else that of the run before, if that searched as this one would."""
    if plan.runtime.restart or plan.found or plan.earlier_model:
        return None
    options = dataclasses.asdict(plan.options)

    def began_alike(record: Record) -> bool:
        return record["start"] == options and record["steps"] == plan.steps

    own: Record | None = folder.read_json("search")
    if own and own["dataset"] == dataset.fingerprint:
        if began_alike(own):
            return own
        is_same = all(own["options"][k] == options[k] for k in ("model", "size", "eval_crop"))
        if is_same and not plan.steps and options["weights"] != "none":
            return {**own, "options": options}
    last: Record | None = RunFolder(plan.previous).read_json("search") if plan.previous else None
    if (
        last
        and began_alike(last)
        and last["time_limit"] == plan.runtime.time_limit
        and dataset.splits["train"].records < _MOST_GROWTH * last["images"]
    ):
        return {
            **last,
            "dataset": dataset.fingerprint,
            "cross_validation": None,
            "is_inherited": True,
        }
    return None


def applied(plan: Plan, record: Record | None) -> Plan:
    if not record:
        return plan
    return dataclasses.replace(
        plan, options=Options(**record["options"]), found=cast(JsonObject, record)
    )


def recipe_of(options: Options, blocks: Sequence[int], is_trained: bool) -> str:
    start = f"{options.model} at {as_flag(options.size)} px"
    if options.model not in BACKBONES:
        return f"{start}, from scratch"
    tuned = "all" if options.tune >= 1 else f"the top {options.tune:.0%}"
    read = f"block{'s' * (len(blocks) > 1)} {' and '.join(map(str, sorted(blocks)))}"
    return f"{start}, reading {read}" + (f", tuning {tuned}" if is_trained else "")


def cells_of(tried: Tried) -> tuple[str, str, str, str]:
    seconds, taken = duration(tried["seconds"]), "taken" if tried["taken"] else "passed over"
    return tried["recipe"], f"{tried['accuracy']:.3f}", seconds, taken
