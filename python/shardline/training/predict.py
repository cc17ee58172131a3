"""`shardline predict`: the engine reads and converts the images, and the SavedModel answers."""

import csv
import io
import itertools
import json
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from shardline import _engine
from shardline._console import printable, say, spreadsheet_text
from shardline._json import escape, unescape
from shardline.errors import ShardlineError, unwritable_result
from shardline.job import Result
from shardline.training.card import Card, find_model
from shardline.training.folders import open_folder
from shardline.training.sizes import sides
from shardline.training.startup import load_tensorflow

Row = dict[str, Any]  # As --format jsonl prints it.

_BATCH_SIZE = 32
_CSV_HEADER = "path,class,probability,error\n"


def run(description: dict[str, Any]) -> Result:
    folder, card = find_model(open_folder(unescape(description["output"])))
    named = dict.fromkeys(description["images"])
    # Shrinking huge photos in the engine bounds memory, and leaves plenty for the model's resize.
    images = _engine.native().ImageFiles(
        json.dumps(description["images"]),
        max(1024, 4 * max(sides(card.size))),
        json.dumps(card.rendering),
    )

    load_tensorflow()
    from shardline.training import export

    model = export.load(folder)
    kept: list[Row] = []
    emit = kept.append if description["json"] else _printer(description["format"])
    answered = failed = status = 0
    for row in _rows(images, model, card, description["top"]):
        emit(row)
        answered += "error" not in row
        failed += "error" in row
        # As in pack, a bad file in a folder is a result. One asked for by name is a failure.
        status |= "error" in row and row["path"] in named
    if not answered + failed:
        raise ShardlineError(f"there are no images in {printable(', '.join(named))}")
    if failed:
        say(f"warning: {failed:,} of {answered + failed:,} images could not be read")
    return Result({"predictions": kept}, "", status if answered else 1)


def _rows(images: Iterator[Any], model: Any, card: Card, top: int) -> Iterator[Row]:
    serve = model.serve_packed if card.rendering else model.serve
    while batch := list(itertools.islice(images, _BATCH_SIZE)):
        sound = [encoded for _, encoded, error in batch if not error]
        answers = iter(serve(sound)["probabilities"].numpy() if sound else ())
        for path, _, error in batch:
            yield {"path": path} | (
                {"error": error} if error else _answer(next(answers), card, top)
            )


def _answer(probabilities: Any, card: Card, top: int) -> Row:
    def describe(i: int) -> Row:
        return {"class": escape(card.classes[i]), "probability": round(float(probabilities[i]), 6)}

    ranked = np.argsort(-probabilities, kind="stable")
    answer = describe(ranked[0]) | {"top": [describe(i) for i in ranked[:top]]}
    if card.multi_label:
        answer["labels"] = [escape(card.classes[i]) for i in ranked if probabilities[i] > 0.5]
    return answer


def _printer(format: str) -> Callable[[Row], None]:
    """Prints rows as they come, since there may be millions."""
    line_of = {"text": _text_line, "csv": _csv_line, "jsonl": _json_line}[format]

    def write(text: str) -> None:
        assert sys.__stdout__  # While a job runs, sys.stdout leads to stderr.
        try:
            sys.__stdout__.buffer.write(text.encode())
            sys.__stdout__.flush()
        except BrokenPipeError:
            raise SystemExit(128 + signal.SIGPIPE) from None
        except OSError as error:
            raise unwritable_result(error) from error

    if format == "csv":
        write(_CSV_HEADER)
    return lambda row: write(line_of(row))


def _json_line(row: Row) -> str:
    return json.dumps(row) + "\n"


def _text_line(row: Row) -> str:
    if "error" in row:
        answer = f"error: {row['error']}"
    elif "labels" in row:
        answer = ", ".join(row["labels"]) or "no class"
    else:
        answer = f"{row['class']} ({row['probability']:.1%})"
    return printable(f"{row['path']}: {answer}") + "\n"


def _csv_line(row: Row) -> str:
    classes = ";".join(row["labels"]) if "labels" in row else row.get("class", "")
    cells = [
        spreadsheet_text(row["path"]),
        spreadsheet_text(classes),
        row.get("probability"),
        spreadsheet_text(row.get("error", "")),
    ]
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().removesuffix("\r\n") + "\n"
