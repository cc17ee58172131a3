"""`evaluate --by` and `--per-image`."""

import contextlib
import json
from collections.abc import Callable, Iterator

import numpy as np

from shardline._base.arrays import Array
from shardline._base.console import printable
from shardline._base.escapes import escape
from shardline._model.card import Card
from shardline._serving.answers import Row, answers, csv_line, is_present
from shardline._storage.folders import open_file
from shardline._training.evaluation.calibration import probabilities
from shardline._training.evaluation.metrics import interval_text

_MOST_NUMBERS = 20  # A column with more is cut into quarters.
_MOST_SHOWN = 30
_EMPTY = "(empty)"
_HEADER = "path,split,label,class,probability,correct"

# Takes a split, and its images' names, logits, labels, and whether each is right and seen.
WriteAnswers = Callable[[str, list[str], Array, Array, Array], None]


class ImageScores:
    """A few numbers for each record of a split, from which any slice's figures follow."""

    def __init__(self, card: Card, records: int) -> None:
        self._card = card
        self.right, self.seen = np.zeros((2, records), bool)
        self._label = np.zeros(records, np.int32)
        self._found, self._either = np.zeros((2, records), np.int32)  # Of its classes, for F1.

    def add(self, logits: Array, labels: Array, ids: Array) -> None:
        if not self._card.multi_label:
            self._label[ids], self.right[ids] = labels, logits.argmax(axis=1) == labels
            return
        present = is_present(probabilities(logits, self._card.multi_label), self._card)
        self.right[ids] = (present == labels).all(axis=1)
        self._found[ids] = (present & labels).sum(axis=1)
        self._either[ids] = present.sum(axis=1) + labels.sum(axis=1)

    def _figures(self, ids: Array) -> dict[str, float]:
        right = self.right[ids]
        figures = {"count": len(right), "accuracy": float(right.mean())}
        if self._card.multi_label:
            return figures | {
                "f1": float(2 * self._found[ids].sum() / max(self._either[ids].sum(), 1))
            }
        _, classes, counts = np.unique(self._label[ids], return_inverse=True, return_counts=True)
        return figures | {"balanced_accuracy": float((np.bincount(classes, right) / counts).mean())}

    def by(self, column: Array) -> dict[str, dict[str, float]]:
        slices: dict[str, list[int]] = {}
        order = np.argsort(column) if column.dtype != object else range(len(column))
        names = _slice_names(column)
        for i in order:
            if not self.seen[i]:
                slices.setdefault(names[i], []).append(i)
        keys = sorted(slices) if column.dtype == object else slices
        return {name: self._figures(np.array(slices[name])) for name in keys}


def _slice_names(column: Array) -> list[str]:
    if column.dtype.kind not in "if":
        return [_EMPTY if cell is None else str(cell) for cell in column]
    known = column[~np.isnan(column)]
    spell = ("{:.15g}" if column.dtype.kind == "f" else "{}").format
    names = list(map(spell, column))
    if len(np.unique(known)) > _MOST_NUMBERS:
        starts = np.unique(np.quantile(known, [0, 0.25, 0.5, 0.75], method="higher"))
        ends = [*(known[known < start].max() for start in starts[1:]), known.max()]
        quarters = [
            f"{spell(start)} to {spell(end)}" for start, end in zip(starts, ends, strict=True)
        ]
        names = [quarters[i - 1] for i in np.searchsorted(starts, column, side="right")]
    return [
        _EMPTY if is_gap else name for name, is_gap in zip(names, np.isnan(column), strict=True)
    ]


def slices_table(title: str, slices: dict[str, dict[str, float]]) -> str:
    shown = list(slices)
    if len(shown) > _MOST_SHOWN:
        shown = sorted(shown, key=lambda name: slices[name]["accuracy"])[:_MOST_SHOWN]
        title += f": the worst {_MOST_SHOWN} of {len(slices):,}"
    key, heading = ("f1", "F1") if "f1" in slices[shown[0]] else ("balanced_accuracy", "balanced")
    width = max(map(len, [title, *shown])) + 2
    lines = [f"{title:<{width}}{'images':>8}{'accuracy':>10}{heading:>10}   95% interval"]
    for name in shown:
        row = slices[name]
        lines.append(
            f"{name:<{width}}{row['count']:>8,}{row['accuracy']:>10.4f}{row[key]:>10.4f}"
            f"   {interval_text(row['accuracy'], int(row['count']))}"
        )
    return "\n" + "\n".join(map(printable, lines)) + "\n"


@contextlib.contextmanager
def answer_file(location: str, card: Card) -> Iterator[WriteAnswers | None]:
    if not location:
        yield None
        return
    folder, name = open_file(location)
    as_json = name.endswith((".jsonl", ".json"))
    folder.require_ours(name, b', "correct": ' if as_json else _HEADER.encode())
    with folder.create(name) as path, path.open("w", encoding="utf-8") as file:

        def write(split: str, names: list[str], logits: Array, labels: Array, marks: Array) -> None:
            found = answers(probabilities(logits, card.multi_label), card, top=5)
            for image, answer, label, (correct, seen) in zip(
                names, found, labels, marks, strict=True
            ):
                known = {"path": escape(image), "split": split, "label": _named(label, card)}
                row = known | answer | {"correct": bool(correct), "seen": bool(seen)}
                file.write(json.dumps(row) + "\n" if as_json else _as_csv(row))

        if not as_json:
            file.write(f"{_HEADER},seen\n")
        yield write


def _named(label: Array, card: Card) -> str | list[str]:
    if card.multi_label:
        return [escape(card.classes[i]) for i in np.flatnonzero(label)]
    return escape(card.classes[int(label)])


def _as_csv(row: Row) -> str:
    label, answer = row["label"], row["class"]
    if "labels" in row:
        label, answer = ";".join(label), ";".join(row["labels"])
    marks = int(row["correct"]), int(row["seen"])
    return csv_line(row["path"], row["split"], label, answer, row["probability"], *marks)
