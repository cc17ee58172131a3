"""`shardline predict`."""

import hashlib
import re
import signal
import sys
from pathlib import Path
from typing import Any

import numpy as np

from shardline import _engine
from shardline._base.console import clear_progress, printable, say
from shardline._base.errors import ShardlineError, unwritable_result
from shardline._base.escapes import escape, unescape
from shardline._base.progress import Progress
from shardline._dataflow import runner_for
from shardline._engine import Outcome
from shardline._model.card import read_card
from shardline._serving import heat_maps
from shardline._serving.answers import Row, header_of, line_of
from shardline._serving.prediction import shards
from shardline._serving.prediction.inputs import counted, list_inputs
from shardline._serving.prediction.on_beam import tasks_for
from shardline._serving.prediction.picking import Picker, as_label_file
from shardline._serving.prediction.predictor import Answered, Predictor, Settings
from shardline._storage.folders import Folder, open_folder
from shardline._storage.lock import lock_output


def run(description: dict[str, Any]) -> Outcome:
    settings = Settings(**{key: description[key] for key in Settings._fields if key in description})
    if description.get("out"):
        return _into_folder(description, settings)
    read_card(open_folder(unescape(settings.output)))  # It fails sooner than a listing.
    inputs, total = counted(list_inputs(description))
    predictor = Predictor(settings._replace(total=total or settings.total))
    kept: list[Row] = []
    count = description.get("pick")
    picker = Picker(count, predictor.card, not description["json"]) if count else None
    is_printed = not (description["json"] or picker)
    if is_printed:
        _print(header_of(description["format"], predictor.card))
    named = set(description["images"])
    images = failed = status = 0
    with Progress("Predicting", total or 0, "images") as progress:
        for batch in predictor.batches(inputs):
            rows = batch.rows
            if description.get("explain") and batch.sound:
                _explain(open_folder(unescape(description["explain"])), predictor, batch)
            if is_printed:
                _print("".join(line_of(row, description["format"], predictor.card) for row in rows))
            elif picker:
                picker.add(batch)
            else:
                kept += rows
            progress.advance(len(rows))
            images += len(rows)
            failures = [row["path"] for row in rows if "error" in row]
            failed += len(failures)
            # As in pack, a bad file in a folder is a result. One asked for by name is a failure.
            status |= not named.isdisjoint(failures)
    if failed and failed == images:
        return Outcome({"predictions": kept}, failure="no image could be read")
    _conclude(description, images, failed)
    if picker:
        kept = picker.picked()
        if any("split" in row for row in kept):
            say("A dataset's paths start from its source, so give that folder to `run` as --root")
        return Outcome({"predictions": kept}, as_label_file(kept), status=status)
    return Outcome({"predictions": kept}, status=status)


def _explain(folder: Folder, predictor: Predictor, batch: Answered) -> None:
    heat = heat_maps.of(predictor.network, batch.images)
    for row, each, picture in zip(
        batch.sound, heat, heat_maps.drawn(batch.images, heat), strict=True
    ):
        # The hash tells apart the images of one name.
        digest = hashlib.sha256(row["path"].encode()).hexdigest()[:10]
        name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', Path(row['path']).stem)[:60]}-{digest}.jpg"
        folder.write_bytes(name, _engine.native().encode_jpeg(picture, 90))
        y, x = (np.array(np.unravel_index(each.argmax(), each.shape)) + 0.5) / each.shape
        row |= {
            "heat_map": escape(f"{folder}/{name}"),
            "peak": [round(float(at), 3) for at in (x, y)],
        }


def _into_folder(description: dict[str, Any], settings: Settings) -> Outcome:
    out = open_folder(unescape(description["out"]))
    with lock_output(out):
        plan = _bring_up_to_date(out, description, settings)
        failed = shards.failures(out, plan)
    rows = f"{printable(str(out))}/predictions-*.{plan.request.format}"
    if failed and failed == plan.images:
        raise ShardlineError(f"no image could be read. {rows} says why")
    _conclude(description, plan.images, failed)
    files = [escape(f"{out}/{file}") for file in plan.files]
    report = {"out": escape(str(out)), "images": plan.images, "failed": failed, "files": files}
    return Outcome(report, f"{plan.images:,} rows are in {rows}\n")


def _bring_up_to_date(
    out: Folder, description: dict[str, Any], settings: Settings
) -> shards.Sharding:
    request = shards.Question(
        Predictor(settings).fingerprint,
        [description.get(key) for key in ("images", "split", "root", "path_column")],
        "csv" if description["format"] == "csv" else "jsonl",
        settings.top,
    )
    reads = [
        *filter(None, (description["output"], *description["images"], description.get("root")))
    ]
    beam = description.get("beam")
    on_beam = runner_for(beam, "predict", str(out), reads) if beam else None
    plan, left = shards.begin(out, request, settings.batch_size, list_inputs(description))
    settings = settings._replace(batch_size=plan.batch_size, total=plan.images)
    # A shard whose rows are all carried over needs no model, and so no worker.
    if on_beam and (remote := [shard for shard, images in left.items() if images]):
        on_beam(tasks_for(settings, str(out), remote))
        left = {shard: images for shard, images in left.items() if not images}
    predictor = Predictor(settings)
    with Progress("Predicting", sum(left.values()), "images") as progress:
        for shard in left:
            shards.write(out, shard, predictor, progress.advance)
    return plan


def _conclude(description: dict[str, Any], images: int, failed: int) -> None:
    if not images:
        raise ShardlineError(
            f"there are no images in {printable(', '.join(description['images']))}"
        )
    if failed:
        say(f"warning: {failed:,} of {images:,} images could not be read")


def _print(text: str) -> None:
    """Rows are printed as they come, since there may be millions."""
    assert sys.__stdout__  # While a job runs, sys.stdout leads to stderr.
    clear_progress()
    try:
        sys.__stdout__.buffer.write(text.encode())
        sys.__stdout__.flush()
    except BrokenPipeError:
        raise SystemExit(128 + signal.SIGPIPE) from None
    except OSError as error:
        raise unwritable_result(error) from error
