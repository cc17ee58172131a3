"""Hands what the features suggest to the engine, which adds its own findings."""

import json
from collections.abc import Mapping

from shardline import _engine
from shardline._base.types import JsonObject
from shardline._dataset import Dataset
from shardline._training.audit import labels, neighbours, outliers
from shardline._training.features.table import Joined, Rows


def audit(
    dataset: Dataset,
    tables: Mapping[str, Rows],
    model: str,
    request: JsonObject,
    penalty: float | None = None,
) -> _engine.Outcome:
    """`tables` hold every record. `penalty` is a head's, if one has been fitted to them."""
    splits = [tables[name] for name in ("train", "validation", "test") if name in tables]
    table = Joined([(split, range(split.count)) for split in splits])  # As the engine numbers them.
    suspects, alike = labels.review(table, penalty)
    strays = outliers.find(table)
    strayed = {record for record, _ in strays}
    leads = {
        "model": model,
        "checked_labels": labels.count_checked(table),
        # No class would be right for an outlier.
        "mislabelled": [suspect for suspect in suspects if suspect.record not in strayed],
        "alike_classes": alike,
        "outliers": strays,
    }
    pairs = neighbours.nearest_pairs(table)
    answer = _engine.native().finish_deep_audit(
        dataset._native, json.dumps(request), json.dumps(leads), pairs, True
    )
    return _engine.Outcome(**json.loads(answer))
