"""What `run` says of leaks and wrong labels."""

import importlib.util
from collections.abc import Mapping
from typing import Any

from shardline.dataset import Dataset
from shardline.training.features.table import Table

_EXAMPLES = 10


def look(
    dataset: Dataset, tables: Mapping[str, Table], model: str, penalty: float | None
) -> dict[str, Any] | None:
    """Nothing unless every image's features are at hand."""
    is_whole = all(
        name in tables and tables[name].count == s.records for name, s in dataset.splits.items()
    )
    if not is_whole or not importlib.util.find_spec("faiss"):
        return None
    from shardline.training.audit.command import audit

    found = audit(dataset, tables, model, {}, penalty).json
    leaking = [pair for pair in (*found["duplicates"], *found["similar"]) if pair["leak"]]
    return {
        "leaks": found["totals"]["leaks"],
        "mislabelled": found["totals"]["mislabelled"],
        "first_leaks": [
            list(p) for p in dict.fromkeys(tuple(pair["paths"][:2]) for pair in leaking)
        ][:_EXAMPLES],
        "first_mislabelled": found["mislabelled"][:_EXAMPLES],
    }


def sentence(found: Mapping[str, Any]) -> str:
    return (
        f"Copies that leak between splits: {found['leaks']:,}. "
        f"Labels that a model doubts: {found['mislabelled']:,}."
    )
