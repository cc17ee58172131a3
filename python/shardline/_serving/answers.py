"""A prediction as a row, and rows as text."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from shardline._base.arrays import Array
from shardline._base.console import printable, spreadsheet_text
from shardline._base.escapes import escape
from shardline._model.card import Card

Row = dict[str, Any]  # As --format jsonl prints it.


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
        if card.sure_from:
            answer["sure"] = bool(row.max() >= card.sure_from)
        yield answer


def is_present(probabilities: Array, card: Card) -> Array:
    return probabilities > (card.thresholds or 0.5)


def leads_of(logits: Array, multi_label: bool, thresholds: Sequence[float] = ()) -> Array:
    """How far each image is from getting another answer, in logits."""
    if not multi_label:
        return np.diff(np.partition(logits, -2, axis=1)[:, -2:])[:, 0]
    bars = np.array(thresholds or 0.5)
    return np.asarray(np.abs(logits - np.log(bars / (1 - bars))).min(axis=1))


def _ranked(classes: Array, probabilities: Array) -> Array:
    return classes[np.argsort(-probabilities[classes], kind="stable")]


def csv_line(*cells: object) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(spreadsheet_text(c) if isinstance(c, str) else c for c in cells)
    return line.getvalue().removesuffix("\r\n") + "\n"


def header_of(format: str, card: Card) -> str:
    columns = ["path", "class", "probability", "error", *marks_of(card)]
    return csv_line(*columns) if format == "csv" else ""


def line_of(row: Row, format: str, card: Card) -> str:
    if format == "jsonl":
        return json.dumps(row) + "\n"
    if format == "text":
        return printable(f"{row['path']}: {_in_words(row)}") + "\n"
    classes = ";".join(row["labels"]) if "labels" in row else row.get("class", "")
    marks = (int(row[mark]) if mark in row else "" for mark in marks_of(card))
    return csv_line(row["path"], classes, row.get("probability"), row.get("error", ""), *marks)


def marks_of(card: Card) -> list[str]:
    return ["known"] * card.marks_unknown + ["sure"] * bool(card.sure_from)


def _in_words(row: Row) -> str:
    if "error" in row:
        return f"error: {row['error']}"
    if not row.get("known", True):
        return f"none of these (nearest: {row['class']})"
    if "labels" in row:
        return ", ".join(row["labels"]) or "no class"
    if not row.get("sure", True):
        return f"not sure ({row['class']}, {row['probability']:.1%})"
    return f"{row['class']} ({row['probability']:.1%})"
