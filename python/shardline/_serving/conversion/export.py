"""`shardline export`: nothing is written until the export has given the original's answers."""

import math
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from shardline._base.console import native_prints_on_stderr, printable, say
from shardline._base.errors import ShardlineError, UsageError, root_cause
from shardline._base.escapes import escape, unescape
from shardline._base.progress import Progress
from shardline._dataset import Dataset
from shardline._engine import Outcome
from shardline._model.card import read_card
from shardline._model.graph.publishing import publish
from shardline._model.startup import load_tensorflow
from shardline._run_folder import RunFolder
from shardline._serving.conversion.agreement import Runner, compare, latency, sample_of
from shardline._storage.folders import Folder, open_file, open_folder
from shardline._trained_on import dataset_of

_IMAGES_CHECKED = 32
_IMAGES_SCORED = 1000  # For int8, whose loss must be known to a point or two.
_UNLUCKY = 2  # So many images may be close calls that rounding happens to turn.
_TOLERANCE = 0.01  # In any probability.
# What every export to a file holds: the card in ONNX's metadata, or its name in a zip.
_MARKS = {"onnx": b'"eval_crop": ', "litert": b"shardline.json", "keras": b"shardline.json"}
_TITLES = {"onnx": "ONNX", "litert": "LiteRT", "keras": "Keras", "savedmodel": "a SavedModel"}


def run(description: dict[str, Any]) -> Outcome:
    folder = open_folder(unescape(description["output"]))
    card = read_card(folder).for_precision(description["target_precision"])
    target, format, int8 = unescape(description["file"]), description["format"], description["int8"]
    if f"{target}/".startswith(f"{folder}/") or f"{folder}/".startswith(f"{target}/"):
        raise UsageError(f"{target} would change the model in {folder}. Export to another place")
    if format in _MARKS:
        parent, name = open_file(target)
        parent.require_ours(name, _MARKS[format])
    dataset = _dataset_of(folder, unescape(description["dataset"]))
    if int8 and not dataset:
        raise UsageError("--int8 needs the images that the model was trained on. Give --dataset")
    sample = sample_of(dataset, card, _IMAGES_SCORED if int8 else _IMAGES_CHECKED)

    with Progress("Loading the model"):
        load_tensorflow()
        from shardline._model.graph import saved_model
        from shardline._serving.conversion import converters, to_litert, to_onnx

        model = saved_model.load(folder, to_convert=format == "litert")

    original = converters.Original(folder, card, model, description["any_size"])
    say(f"Converting {card.model} to {_TITLES[format]}")
    with tempfile.TemporaryDirectory() as scratch, native_prints_on_stderr():
        made = Path(scratch, "model.keras" if format == "keras" else "model")
        convert: dict[str, Callable[[], Runner]] = {
            "onnx": lambda: to_onnx.convert(original, made, int8),
            "litert": lambda: to_litert.convert(original, made, int8),
            "keras": lambda: converters.to_keras(original, made, description["model"]),
            "savedmodel": lambda: converters.to_saved_model(original, made, description["top"]),
        }
        try:
            with Progress("Converting"):
                exported = convert[format]()
            check = compare(original.runner(), exported, sample, card)
            check["latency_ms"] = latency(exported, sample)
        except ShardlineError:
            raise
        except Exception as error:  # The converters share no base class.
            raise ShardlineError(
                f"the converter to {_TITLES[format]} cannot take {card.model}: "
                f"{root_cause(error)}. Choose another --format, or train another --model"
            ) from error
        if not int8 and not check["largest_difference"] <= _TOLERANCE:
            raise ShardlineError(
                f"nothing was written: as {_TITLES[format]}, {card.model} gives probabilities "
                f"that differ by up to {check['largest_difference']:.3f}. Choose another --format"
            )
        if int8:
            _require_little_loss(check, description["max_loss"])
        size = sum(p.stat().st_size for p in (made, *made.rglob("*")) if p.is_file())
        with Progress(f"Writing {target}"):
            target = _publish(made, target)

    text = (
        f"Wrote {printable(target)}: {size / 1e6:.1f} MB, and {check['latency_ms']:.3g} ms an "
        "image here. "
        f"On {check['images']:,} "
        f"{'images' if dataset else 'made-up images'} it gives the original's answer for "
        f"{check['agreement']:.1%}\n"
    )
    if int8:
        before, after = check["original_accuracy"], check["accuracy"]
        text += f"Accuracy: {after:.4f} in int8, and {before:.4f} before\n"
    if card.sure_from:
        text += f"It is sure of an answer whose probability is {card.sure_from:.3f} or more\n"
    return Outcome(
        {"file": escape(target), "format": format, "int8": int8, "bytes": size, **check}, text
    )


def _require_little_loss(check: dict[str, Any], most: float) -> None:
    def points_lost(figure: str, if_unlucky: float) -> float:
        share: float = check[f"original_{figure}"] - check[figure]
        is_few = round(share * check["images"]) <= _UNLUCKY
        return round(100 * (min(share, if_unlucky) if is_few else share), 6)

    losses = {"accuracy": points_lost("accuracy", check["expected_loss"])}
    if "known" in check:  # An export does not say how close those calls were.
        losses["the images that it knows"] = points_lost("known", 0)
    what, lost = max(losses.items(), key=lambda loss: loss[1])
    if lost >= most:
        raise ShardlineError(
            f"nothing was written: int8 loses {lost:.1f} points of {what}, judged on "
            f"{check['images']:,} images. Export without --int8, or add "
            f"--max-loss {math.floor(lost) + 1}"
        )


def _dataset_of(model: Folder, given: str) -> Dataset | None:
    if given:
        return Dataset(given)
    try:
        return dataset_of(RunFolder.around(str(model)))
    except ShardlineError as error:  # A model may travel to where its dataset is closed to us.
        say(f"warning: the export is not checked on its own dataset: {error}")
        return None


def _publish(made: Path, target: str) -> str:
    """Returns where it went. TensorFlow Serving takes the folder with the highest number."""
    if made.is_file():
        parent, name = open_file(target)
        with parent.create(name) as path:
            shutil.copyfile(made, path)
        return target
    versions = open_folder(target)
    taken = (name.partition("/")[0] for name in versions.names())
    number = str(1 + max((int(n) for n in taken if n.isdecimal()), default=0))
    with versions.create_folder(number) as folder:
        publish(made, folder)
    return f"{versions}/{number}"
