"""A prediction as a row, and rows as text."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from shardline._base.arrays import Array
from shardline._base.console import printable, spreadsheet_text
from shardline._base.escapes import escape
from shardline._model.card import Card

Row = dict[str, Any]  # As --format jsonl prints it.

CSV_HEADER = "path,class,probability,error\n"


def answers(probabilities: Array, card: Card, top: int) -> Iterator[Row]:
    for row in probabilities:
        present = np.flatnonzero(is_present(row, card)) if card.multi_label else None
        # Sorting every class would take longer than a small model does.
        likely = np.arange(len(row))
        if top < len(row):
            likely = np.flatnonzero(~(row < np.partition(row, -top)[-top]))
        described = [
            {"class": escape(card.classes[i]), "probability": round(float(row[i]), 6)}
            for i in _ranked(likely, row)[:top]
        ]
        answer: Row = {**described[0], "top": described}
        if present is not None:
            answer["labels"] = [escape(card.classes[i]) for i in _ranked(present, row)]
        yield answer


def is_present(probabilities: Array, card: Card) -> Array:
    return probabilities > (card.thresholds or 0.5)


def _ranked(classes: Array, probabilities: Array) -> Array:
    return classes[np.argsort(-probabilities[classes], kind="stable")]


def csv_line(*cells: object) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(spreadsheet_text(c) if isinstance(c, str) else c for c in cells)
    return line.getvalue().removesuffix("\r\n") + "\n"


def _as_text(row: Row) -> str:
    if "error" in row:
        answer = f"error: {row['error']}"
    elif "labels" in row:
        answer = ", ".join(row["labels"]) or "no class"
    else:
        answer = f"{row['class']} ({row['probability']:.1%})"
    return printable(f"{row['path']}: {answer}") + "\n"


def _as_csv(row: Row) -> str:
    classes = ";".join(row["labels"]) if "labels" in row else row.get("class", "")
    return csv_line(row["path"], classes, row.get("probability"), row.get("error", ""))


LINE_OF: dict[str, Callable[[Row], str]] = {
    "text": _as_text,
    "csv": _as_csv,
    "jsonl": lambda row: json.dumps(row) + "\n",
}
