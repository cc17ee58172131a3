"""report.html: one page, with no script and nothing to fetch."""

import base64
import html
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from shardline._console import printable
from shardline.dataset import Dataset
from shardline.tf_images import decode_for_evaluation
from shardline.training.metrics import Tally

_MATRIX_CLASSES = 30
_TABLE_CLASSES = 200
_THUMBNAIL = 160
_COLOURS = {"train": "#2563eb", "validation": "#ea580c"}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 68em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .7em; text-align: right; border-bottom: 1px solid #ddd }
th:first-child { text-align: left }
.matrix thead th { writing-mode: vertical-rl; text-align: right }
.matrix td { text-align: center; padding: .2em .4em }
svg { width: 32em; max-width: 100%; font-size: 12px }
figure { display: inline-block; vertical-align: top; width: 160px; margin: 0 1em 1em 0 }
figcaption { font-size: 12px; overflow-wrap: anywhere }
"""


def render(result: dict[str, Any], tallies: dict[str, Tally], dataset: Dataset) -> str:
    """`result` is what `train --json` prints."""
    # Studying the test split's mistakes would spoil it, so validation comes first.
    split = next(name for name in ("validation", "test", "train") if name in tallies)
    tally = tallies[split]
    title = f"{_text(result['model'])} on {_text(dataset.path)}"
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        f"<style>{_STYLE}</style><h1>{title}</h1>",
        f"<p>Epoch {result['exported_epoch']} of {len(result['history'])} was exported. Initial "
        f"weights: {_text(result['weights'])}. Trained on {result['hardware']}.</p>",
        _splits_table(result["metrics"]),
        "<h2>Curves</h2>",
        _chart(result["history"], "loss"),
        _chart(result["history"], "accuracy"),
        "" if tally.multi_label else f"<h2>Confusion matrix, {split}</h2>{_matrix(tally)}",
        f"<h2>Classes by recall, {split}</h2>{_classes_table(result['metrics'][split])}",
        f"<h2>Worst mistakes, {split}</h2>{_mistakes(tally, dataset, split)}",
        "</html>\n",
    ]
    return "\n".join(parts)


def _text(name: str) -> str:
    return html.escape(printable(name))


def _table(columns: Sequence[str], rows: Iterable[tuple[str, str]], kind: str = "plain") -> str:
    """A row is a name, and its cells as HTML."""
    head = "".join(f"<th>{_text(column)}</th>" for column in columns)
    body = "".join(f"<tr><th>{_text(name)}</th>{cells}</tr>" for name, cells in rows)
    return f'<table class="{kind}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def _cells(row: dict[str, Any], keys: Sequence[str]) -> str:
    shares = ("" if row[key] is None else f"{row[key]:.3f}" for key in keys)
    return "".join(f"<td>{cell}</td>" for cell in (f"{row['count']:,}", *shares))


def _splits_table(metrics: dict[str, Any]) -> str:
    keys = ("accuracy", "top1", "top5", "loss")
    return _table(("split", "images", *keys), ((s, _cells(m, keys)) for s, m in metrics.items()))


def _classes_table(metrics: dict[str, Any]) -> str:
    keys = ("precision", "recall")
    present = [(name, row) for name, row in metrics["per_class"].items() if row["count"]]
    worst = sorted(present, key=lambda item: item[1]["recall"])[:_TABLE_CLASSES]
    note = "<p>metrics.json has the other classes.</p>" if len(worst) < len(present) else ""
    return _table(("class", "images", *keys), ((n, _cells(row, keys)) for n, row in worst)) + note


def _chart(history: list[dict[str, float]], measure: str) -> str:
    series = {
        split: [row[f"{split}/{measure}"] for row in history]
        for split in _COLOURS
        if f"{split}/{measure}" in history[0]
    }
    top = 1.0 if measure == "accuracy" else max(map(max, series.values())) or 1.0
    parts = [f'<text x="50" y="14" font-weight="bold">{measure}</text>']
    for quarter in range(5):
        y = 230 - 50 * quarter
        parts.append(f'<path d="M50 {y}H470" stroke="#ddd"/>')
        parts.append(f'<text x="44" y="{y + 4}" text-anchor="end">{top * quarter / 4:.3g}</text>')
    parts.append('<text x="50" y="248">epoch 1</text>')
    parts.append(f'<text x="470" y="248" text-anchor="end">{len(history)}</text>')
    for number, (split, values) in enumerate(series.items()):
        colour, stride = _COLOURS[split], 420 / max(len(values) - 1, 1)
        points = [f"{50 + i * stride:.1f},{230 - 200 * v / top:.1f}" for i, v in enumerate(values)]
        parts.append(f'<text x="{350 + 50 * number}" y="14" fill="{colour}">{split}</text>')
        # The first point comes twice, so that a single epoch shows as a dot.
        parts.append(
            f'<polyline points="{points[0]} {" ".join(points)}" fill="none" stroke="{colour}" '
            'stroke-width="3" stroke-linecap="round" stroke-linejoin="round"/>'
        )
    return f'<svg viewBox="0 0 480 256" role="img" aria-label="{measure}">{"".join(parts)}</svg>'


def _matrix(tally: Tally) -> str:
    totals: Counter[int] = Counter()
    errors = Counter(dict.fromkeys(range(len(tally.classes)), 0))
    for (label, predicted), count in tally.confusion.items():
        totals[label] += count
        if label != predicted:
            errors.update({label: count, predicted: count})
    shown = sorted(i for i, _ in errors.most_common(_MATRIX_CLASSES))

    def cell(label: int, predicted: int) -> str:
        count = tally.confusion[label, predicted]
        if not count:
            return "<td></td>"
        hue = 140 if label == predicted else 10
        lightness = 96 - 40 * count / totals[label]
        return f'<td style="background:hsl({hue},70%,{lightness:.0f}%)">{count}</td>'

    rows = ((tally.classes[i], "".join(cell(i, j) for j in shown)) for i in shown)
    note = "Rows are labels, and columns are predictions."
    if len(shown) < len(tally.classes):
        note += f" These are the {len(shown)} classes with the most mistakes."
    return f"<p>{note}</p>" + _table(["", *(tally.classes[i] for i in shown)], rows, "matrix")


def _mistakes(tally: Tally, dataset: Dataset, split: str) -> str:
    def names(ids: Iterable[int]) -> str:
        return _text(", ".join(tally.classes[i] for i in ids) or "nothing")

    figures = []
    records = dataset.records(split, [mistake.record for mistake in tally.mistakes])
    for mistake, record in zip(tally.mistakes, records, strict=True):
        pixels = decode_for_evaluation(tf.constant(record.encoded), _THUMBNAIL, "full")
        jpeg = base64.b64encode(tf.io.encode_jpeg(pixels, quality=80).numpy()).decode()
        figures.append(
            f'<figure><img alt="" src="data:image/jpeg;base64,{jpeg}"><figcaption>'
            f"<b>{names(record.labels)}</b> taken for <b>{names(mistake.predicted)}</b> "
            f"({mistake.confidence:.0%})<br>{_text(record.filename)}</figcaption></figure>"
        )
    return "\n".join(figures) or "<p>There are none.</p>"
