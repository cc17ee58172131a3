"""`shardline predict`."""

import signal
import sys
from collections.abc import Callable
from typing import Any

from shardline._base.console import clear_progress, printable, say
from shardline._base.escapes import escape, unescape
from shardline._base.progress import Progress
from shardline.errors import ShardlineError, missing_package, unwritable_result
from shardline.job import Result
from shardline.serving.answers import CSV_HEADER, LINE_OF, Row
from shardline.serving.prediction import shards
from shardline.serving.prediction.inputs import counted, list_inputs
from shardline.serving.prediction.predictor import Predictor, Settings
from shardline.storage.folders import open_folder

__all__ = ["Row", "run"]


def run(description: dict[str, Any]) -> Result:
    settings = Settings(**{key: description[key] for key in Settings._fields if key in description})
    if description.get("out"):
        return _into_folder(description, settings)
    predictor = Predictor(settings)
    inputs, total = counted(list_inputs(description))
    kept: list[Row] = []
    emit = kept.extend if description["json"] else _printer(description["format"])
    named = set(description["images"])
    images = failed = status = 0
    with Progress("Predicting", total or 0, "images") as progress:
        for rows in predictor.rows(inputs):
            emit(rows)
            progress.advance(len(rows))
            images += len(rows)
            failures = [row["path"] for row in rows if "error" in row]
            failed += len(failures)
            # As in pack, a bad file in a folder is a result. One asked for by name is a failure.
            status |= not named.isdisjoint(failures)
    _conclude(description, images, failed)
    return Result({"predictions": kept}, "", status if failed < images else 1)


def _into_folder(description: dict[str, Any], settings: Settings) -> Result:
    out = open_folder(unescape(description["out"])).shared()
    request = shards.Request(
        shards.fingerprint(Predictor(settings)),
        [description.get(key) for key in ("images", "split", "root", "path_column")],
        "csv" if description["format"] == "csv" else "jsonl",
        settings.top,
    )
    plan = shards.begin(out, request, settings.batch_size, lambda: list_inputs(description))
    # The last digits of an answer may depend on the batch that it is in.
    settings, left = settings._replace(batch_size=plan.batch_size), shards.unfinished(out, plan)
    if left and "beam" in description:
        try:
            from shardline.serving.prediction import on_beam
        except ImportError as error:
            raise missing_package(error, "beam") from error
        on_beam.run(description["beam"], settings, out, plan, left)
        if missing := shards.unfinished(out, plan):
            raise ShardlineError(
                f"the pipeline ended, but {out}/{plan.file(missing[0])} is not there. If the "
                "workers are on other machines, give an --out that they share with this one"
            )
    else:
        predictor = Predictor(settings)
        with Progress("Predicting", sum(map(plan.images_in, left)), "images") as progress:
            for shard in left:
                shards.write(out, plan, shard, predictor, progress.advance)
    failed = shards.failures(out)
    _conclude(description, plan.images, failed)
    files = [escape(f"{out}/{plan.file(shard)}") for shard in range(plan.shards)]
    report = {"out": escape(str(out)), "images": plan.images, "failed": failed, "files": files}
    text = f"{plan.images:,} rows are in {printable(str(out))}/predictions-*.{request.format}\n"
    return Result(report, text, int(failed == plan.images))


def _conclude(description: dict[str, Any], images: int, failed: int) -> None:
    if not images:
        raise ShardlineError(
            f"there are no images in {printable(', '.join(description['images']))}"
        )
    if failed:
        say(f"warning: {failed:,} of {images:,} images could not be read")


def _printer(format: str) -> Callable[[list[Row]], None]:
    """Prints rows as they come, since there may be millions."""

    def write(text: str) -> None:
        assert sys.__stdout__  # While a job runs, sys.stdout leads to stderr.
        clear_progress()
        try:
            sys.__stdout__.buffer.write(text.encode())
            sys.__stdout__.flush()
        except BrokenPipeError:
            raise SystemExit(128 + signal.SIGPIPE) from None
        except OSError as error:
            raise unwritable_result(error) from error

    if format == "csv":
        write(CSV_HEADER)
    return lambda rows: write("".join(map(LINE_OF[format], rows)))
