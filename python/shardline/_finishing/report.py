"""report.html: one page, with no script and nothing to fetch."""

import base64
import html
import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from shardline import _engine
from shardline._base.arrays import Array
from shardline._base.console import duration, printable, say
from shardline._base.errors import ShardlineError
from shardline._base.types import JsonObject
from shardline._dataset import Dataset
from shardline._finishing.result import Review, Scores, TrainResult, notes_on_classes
from shardline._model.card import read_card
from shardline._model.sizes import image_shape
from shardline._run_folder import name_of
from shardline._serving import heat_maps
from shardline._serving.evaluation import comparison
from shardline._serving.network import decoder_for, load_network
from shardline._storage.folders import Folder
from shardline._training.checkpoints import Row
from shardline._training.evaluation.metrics import SplitMetrics, interval_text, notes_on, table_of
from shardline._training.search.record import Tried, cells_of

_MATRIX_CLASSES = 20
_CONFUSED_PAIRS = 30
_TABLE_CLASSES = 200
_THUMBNAIL = 160
_PRECISIONS = (0, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995, 0.999)
_COLOURS = {"train": "#2563eb", "validation": "#ea580c"}
_AUDIT = '<p><a href="{}">The audit</a> shows copies, and the labels that a model doubts.</p>'
_TARGET = "<code>predict</code> and <code>export</code> take one as --target-precision."
# All that a run uses if it fits only a head.
_HEAD_OPTIONS = (
    "model",
    "weights",
    "size",
    "eval_crop",
    "seed",
    "class_weights",
    "sample",
    "subset",
)
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 68em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .7em; text-align: right; border-bottom: 1px solid #ddd }
th:first-child { text-align: left }
.matrix thead th { writing-mode: vertical-rl; text-align: right }
.matrix td { text-align: center; padding: .2em .4em }
svg { width: 32em; max-width: 100%; font-size: 12px }
figure { display: inline-block; vertical-align: top; width: 324px; margin: 0 1em 1em 0 }
img { width: 160px; height: 160px; margin-right: 2px }
figcaption { font-size: 12px; overflow-wrap: anywhere }
"""


def render(
    result: TrainResult, scores: Scores, dataset: Dataset, options: JsonObject, model: Folder | None
) -> str:
    """With the exported `model`, each mistake gets a heat map."""
    review = scores["review"]
    split, multi_label = review["split"], dataset.multi_label
    place = "/".join(dataset.path.split("/")[-2:])  # The page gets passed round.
    title = f"{_text(result['model'])} on {_text(place)}"
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        f"<style>{_STYLE}</style><h1>{title}</h1>",
        _summary(result, scores["seconds"]),
        _splits_table(result["metrics"]),
        *(f"<p>{_text(note)}</p>" for note in notes_on_classes(result, options, scores["trained"])),
        _AUDIT.format(name_of("audit_page")) if scores["audits"] else "",
        _comparison(result.get("comparison")),
        _search(result.get("search", [])),
        _curves(result["history"], "map" if multi_label else "accuracy"),
        f"<h2>Calibration, {split}</h2>{_calibration(review, result)}",
        _coverage(review),
        "" if multi_label else _confusion(review, dataset),
        f"<h2>Classes by recall, {split}</h2>{_classes_table(result['metrics'][split])}",
        f"<h2>Worst mistakes, {split}</h2>{_mistakes(review, dataset, model)}",
        f"<h2>Options</h2>{_options_table(options)}",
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


def _cells(count: int, figures: Iterable[float | None], share: float) -> str:
    """The last is the interval of `share`."""
    shown = ("" if figure is None else f"{figure:.3f}" for figure in figures)
    return "".join(
        f"<td>{cell}</td>" for cell in (f"{count:,}", *shown, interval_text(share, count))
    )


def _plain_cells(cells: Iterable[str]) -> str:
    return "".join(f"<td>{_text(cell)}</td>" for cell in cells)


def _splits_table(metrics: Mapping[str, SplitMetrics]) -> str:
    headings, *rows = table_of(metrics)
    notes = "".join(f"<p>{_text(note)}</p>" for note in notes_on(metrics))
    return _table(headings, ((name, _plain_cells(cells)) for name, *cells in rows)) + notes


def _search(trials: Sequence[Tried]) -> str:
    if not trials:
        return ""
    rows = ((recipe, _plain_cells(cells)) for recipe, *cells in map(cells_of, trials))
    note = "<p>Each was tried on a sample, so these accuracies are not the exported model's.</p>"
    return f"<h2>Search</h2>{note}{_table(('recipe', 'accuracy', 'time', ''), rows)}"


def _comparison(found: JsonObject | None) -> str:
    if not found:
        return ""
    # The page gets passed round.
    first, *lines = comparison.as_lines({**found, "previous": found["previous"].rpartition("/")[2]})
    items = "".join(f"<li>{_text(line)}</li>" for line in lines)
    return f"<h2>Comparison</h2><p>{_text(first)}</p><ul>{items}</ul>"


def _summary(result: TrainResult, seconds: float) -> str:
    exported = f"Epoch {result['exported_epoch']} of {len(result['history'])}"
    if not result["exported_epoch"]:
        exported = "A head fitted to the frozen backbone's features"
    return (
        f"<p>{exported} was exported. Initial weights: {_text(result['weights'])}. "
        f"Trained on {result['hardware']}. Time taken: {duration(seconds)}.</p>"
    )


def _options_table(options: JsonObject) -> str:
    shown = {
        name: f"{value:.4g}" if isinstance(value, float) else str(value)
        for name, value in options.items()
        if value not in (None, False, "none") and (options["epochs"] or name in _HEAD_OPTIONS)
    }
    return _table(("option", "value"), ((n, f"<td>{_text(v)}</td>") for n, v in shown.items()))


def _classes_table(metrics: SplitMetrics) -> str:
    present = [(name, row) for name, row in metrics["per_class"].items() if row["count"]]
    worst = sorted(present, key=lambda item: item[1]["recall"] or 0)[:_TABLE_CLASSES]
    note = "<p>metrics.json has the other classes.</p>" if len(worst) < len(present) else ""
    rows = (
        (name, _cells(row["count"], (row["precision"], row["recall"]), row["recall"] or 0))
        for name, row in worst
    )
    return _table(("class", "images", "precision", "recall", "95% interval of recall"), rows) + note


def _curves(history: list[Row], measure: str) -> str:
    if not history[0]["epoch"]:
        return ""
    measure = measure if f"validation/{measure}" in history[-1] else "accuracy"
    return f"<h2>Curves</h2>{_chart(history, 'loss')}{_chart(history, measure)}"


def _grid(title: str, top: float, left: str, right: str) -> list[str]:
    parts = [f'<text x="50" y="14" font-weight="bold">{title}</text>']
    for quarter in range(5):
        y = 230 - 50 * quarter
        parts.append(f'<path d="M50 {y}H470" stroke="#ddd"/>')
        parts.append(f'<text x="44" y="{y + 4}" text-anchor="end">{top * quarter / 4:.3g}</text>')
    parts.append(f'<text x="50" y="248">{left}</text>')
    return [*parts, f'<text x="470" y="248" text-anchor="end">{right}</text>']


def _svg(label: str, parts: list[str]) -> str:
    return f'<svg viewBox="0 0 480 256" role="img" aria-label="{label}">{"".join(parts)}</svg>'


def _calibration(review: Review, result: TrainResult) -> str:
    split, bins = review["split"], [row for row in review["reliability"] if row[0]]
    parts = _grid("share that was right", 1, "confidence 0", "1")
    parts.append('<path d="M50 230L470 30" stroke="#888" stroke-dasharray="4"/>')
    for answers, confidence, right in bins:
        x, y = 50 + 420 * confidence / answers, 230 - 200 * right / answers
        radius = 2 + 6 * math.sqrt(answers / max(bins)[0])
        parts.append(
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius:.1f}" '
            f'fill="{_COLOURS["validation"]}"><title>{answers:,.0f} answers</title></circle>'
        )
    temperature = result.get("temperature", 1)
    scaled = "" if temperature == 1 else f" Logits are divided by {temperature:.3g}."
    return (
        "<p>On the dashed line, a probability is as often right as it claims. The mean distance "
        f"from it is {result['metrics'][split]['calibration_error']:.3f}.{scaled}</p>"
        + _svg("calibration", parts)
    )


def _coverage(review: Review) -> str:
    if not (coverage := review.get("coverage")):
        return ""
    reaching = ([row for row in coverage if row[2] >= target] for target in _PRECISIONS)
    rows = {
        f"{least:.3f}": _plain_cells([f"{share:.1%}", f"{math.floor(1000 * accuracy) / 1000:.1%}"])
        for least, share, accuracy in (*(some[0] for some in reaching if some), coverage[-1])
    }
    return (
        f"<h2>Coverage against accuracy, {review['split']}</h2><p>If less likely answers are left "
        "to a person, the rest are more often right. Each accuracy allows for one more mistake. "
        f"{_TARGET * (review['split'] == 'validation')}</p>"
        f"{_table(('least probability', 'images answered', 'accuracy'), rows.items())}"
    )


def _chart(history: list[Row], measure: str) -> str:
    series = {
        split: {i: row[key] for i, row in enumerate(history) if key in row}
        for split in _COLOURS
        if (key := f"{split}/{measure}") in history[-1]
    }
    top = (measure == "loss" and max(max(values.values()) for values in series.values())) or 1.0
    parts = _grid(measure, top, "epoch 1", str(len(history)))
    for number, (split, values) in enumerate(series.items()):
        colour, stride = _COLOURS[split], 420 / max(len(history) - 1, 1)
        points = [f"{50 + i * stride:.1f},{230 - 200 * v / top:.1f}" for i, v in values.items()]
        parts.append(f'<text x="{350 + 50 * number}" y="14" fill="{colour}">{split}</text>')
        # The first point comes twice, so that a single epoch shows as a dot.
        parts.append(
            f'<polyline points="{points[0]} {" ".join(points)}" fill="none" stroke="{colour}" '
            'stroke-width="3" stroke-linecap="round" stroke-linejoin="round"/>'
        )
    return _svg(measure, parts)


def _confusion(review: Review, dataset: Dataset) -> str:
    split, names = review["split"], dataset.classes
    confusion = Counter({(label, given): count for label, given, count in review["confusion"]})
    totals: Counter[int] = Counter()
    for (label, _), count in confusion.items():
        totals[label] += count
    if len(names) <= _MATRIX_CLASSES:
        return f"<h2>Confusion matrix, {split}</h2>{_matrix(confusion, totals, names)}"
    wrong = [(pair, count) for pair, count in confusion.most_common() if pair[0] != pair[1]]
    rows = (
        (names[label], _plain_cells([names[given], f"{count:,} of {totals[label]:,}"]))
        for (label, given), count in wrong[:_CONFUSED_PAIRS]
    )
    table = _table(("label", "taken for", "images"), rows) if wrong else "<p>There are none.</p>"
    return f"<h2>Confused classes, {split}</h2>{table}"


def _matrix(confusion: Counter[tuple[int, int]], totals: Counter[int], names: list[str]) -> str:
    def cell(label: int, predicted: int) -> str:
        count = confusion[label, predicted]
        if not count:
            return "<td></td>"
        hue = 140 if label == predicted else 10
        lightness = 96 - 40 * count / totals[label]
        return f'<td style="background:hsl({hue},70%,{lightness:.0f}%)">{count}</td>'

    rows = ((name, "".join(cell(i, j) for j in range(len(names)))) for i, name in enumerate(names))
    return "<p>Rows are labels, and columns are predictions.</p>" + _table(
        ["", *names], rows, "matrix"
    )


def _mistakes(review: Review, dataset: Dataset, model: Folder | None) -> str:
    def names(ids: Iterable[int]) -> str:
        return _text(", ".join(dataset.classes[i] for i in ids) or "nothing")

    if not (mistakes := review["mistakes"]):
        return "<p>There are none.</p>"
    records = dataset.records(review["split"], [mistake[0] for mistake in mistakes])
    encoded, native = [record.encoded for record in records], _engine.native()
    pictures = np.zeros((len(records), _THUMBNAIL, _THUMBNAIL, 3), np.uint8)
    native.BatchDecoder(json.dumps({"size": _THUMBNAIL, "eval_crop": "full"}), 0).records(
        encoded, pictures
    )
    shown, figures = [pictures], []
    try:
        if model:
            shown.append(_where_it_looked(model, encoded))
            figures.append("<p>The bright parts speak most for the model's likeliest class.</p>")
    except ShardlineError as error:  # It may have ops that we do not load.
        say(f"warning: the report has no heat maps: {error}")
    for (_, predicted, confidence), record, *views in zip(mistakes, records, *shown, strict=True):
        jpegs = (base64.b64encode(native.encode_jpeg(view, 80)).decode() for view in views)
        images = "".join(f'<img alt="" src="data:image/jpeg;base64,{jpeg}">' for jpeg in jpegs)
        figures.append(
            f"<figure>{images}<figcaption>"
            f"<b>{names(record.labels)}</b> taken for <b>{names(predicted)}</b> "
            f"({confidence:.0%})<br>{_text(record.filename)}</figcaption></figure>"
        )
    return "\n".join(figures)


def _where_it_looked(model: Folder, encoded: list[bytes]) -> Array:
    card = read_card(model)
    images = np.zeros((len(encoded), *image_shape(card.size)), np.uint8)
    decoder_for(card).records(encoded, images)
    return heat_maps.drawn(images, heat_maps.of(load_network(model, card, "cpu"), images))
