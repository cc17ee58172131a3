"""What `run` says of leaks and wrong labels."""

import importlib.util
from collections.abc import Mapping
from typing import TypedDict

from shardline.dataset import Dataset
from shardline.training.features.table import Table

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
    first_leaks: list[list[str]]  # Pairs of paths.
    first_mislabelled: list[Mislabelled]


def summarise(
    dataset: Dataset, tables: Mapping[str, Table], model: str, penalty: float | None
) -> AuditSummary | None:
    """Nothing unless every image's features are at hand."""
    is_whole = all(
        name in tables and tables[name].count == s.records for name, s in dataset.splits.items()
    )
    if not is_whole or not importlib.util.find_spec("faiss"):
        return None
    from shardline.training.audit.findings import audit  # It loads Faiss and Keras.

    found = audit(dataset, tables, model, {}, penalty).json
    leaking = [pair for pair in (*found["duplicates"], *found["similar"]) if pair["leak"]]
    pairs = dict.fromkeys(tuple(pair["paths"][:2]) for pair in leaking)
    return {
        "leaks": found["totals"]["leaks"],
        "mislabelled": found["totals"]["mislabelled"],
        "first_leaks": [list(paths) for paths in pairs][:_EXAMPLES],
        "first_mislabelled": found["mislabelled"][:_EXAMPLES],
    }


def sentence(found: AuditSummary) -> str:
    return (
        f"Copies that leak between splits: {found['leaks']:,}. "
        f"Labels that a model doubts: {found['mislabelled']:,}."
    )
