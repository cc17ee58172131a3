"""What `run` says of leaks and wrong labels. It is only advice, so it follows a complete run."""

import contextlib
from typing import TypedDict

from shardline._base.console import say
from shardline._base.errors import ShardlineError, first_line
from shardline._base.escapes import escape
from shardline._dataset import Dataset
from shardline._run_folder import RunFolder
from shardline._training.backends.base import Devices
from shardline._training.plan import Plan
from shardline._training.run.features import Features

_EXAMPLES = 10


class Mislabelled(TypedDict):
    path: str
    split: str
    label: str | list[str]  # A list with several labels an image.
    suggested: str | list[str]
    score: float


class AuditSummary(TypedDict):
    leaks: int
    mislabelled: int
    checked_labels: int
    first_leaks: list[list[str]]  # Pairs of paths.
    first_mislabelled: list[Mislabelled]


def audit(
    plan: Plan, dataset: Dataset, devices: Devices, folder: RunFolder, features: Features | None
) -> None:
    """It cannot fail, and what went wrong is not met again at each repeat."""
    try:
        found = _summary(plan, dataset, devices, folder, features)
    except Exception as error:
        say(f"warning: the dataset is not audited: {first_line(error) or type(error).__name__}")
        found = None
    with contextlib.suppress(ShardlineError):
        folder.write_json("audit", found)


def _summary(
    plan: Plan, dataset: Dataset, devices: Devices, folder: RunFolder, features: Features | None
) -> AuditSummary:
    from shardline._training.audit import findings  # It loads Faiss.

    if not features:
        features = Features.of(plan, dataset, devices)
    tables, page = features.plain_tables, {"html": escape(folder.path("audit_page"))}
    penalty = folder.read_json("scores")["training"]["head"].get("penalty")
    found = findings.audit(dataset, tables, plan.options.model, page, penalty).json
    leaking = [pair for pair in (*found["duplicates"], *found["similar"]) if pair["leak"]]
    pairs = dict.fromkeys(tuple(pair["paths"][:2]) for pair in leaking)
    return {
        "leaks": found["totals"]["leaks"],
        "mislabelled": found["totals"]["mislabelled"],
        "checked_labels": found["checked_labels"],
        "first_leaks": [list(paths) for paths in pairs][:_EXAMPLES],
        "first_mislabelled": found["mislabelled"][:_EXAMPLES],
    }


def sentence(found: AuditSummary) -> str:
    doubts = f"Labels that a model doubts: {found['mislabelled']:,} of {found['checked_labels']:,}."
    if not found["checked_labels"]:
        doubts = "No label was checked, as no class has ten images."
    return f"Pictures with copies in several splits: {found['leaks']:,}. {doubts}"
