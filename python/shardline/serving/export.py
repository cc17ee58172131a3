"""`shardline export`: nothing is written until the export has given the original's answers."""

import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import shardline
from shardline._base.console import native_prints_on_stderr, printable, say
from shardline._base.escapes import escape, unescape
from shardline.dataset import Dataset
from shardline.errors import ShardlineError, UsageError, root_cause
from shardline.job import Result
from shardline.serving.prediction.answers import is_present
from shardline.training.arrays import Array
from shardline.training.model.card import Card, find_model
from shardline.training.sizes import image_shape, sides
from shardline.training.startup import load_tensorflow
from shardline.training.storage.folders import Folder, open_folder

if TYPE_CHECKING:
    from shardline.serving.converters import Original, Runner

_IMAGES_CHECKED = 32
_IMAGES_SCORED = 1000  # For int8, whose loss must be known to a point or two.
_IMAGES_FOR_RANGES = 200
_TOLERANCE = 0.01  # In any probability.
_LOSS_WORTH_A_WARNING = 0.02
_TITLES = {"onnx": "ONNX", "litert": "LiteRT", "keras": "Keras", "savedmodel": "a SavedModel"}


class Sample(NamedTuple):
    pixels: Array
    labels: list[set[str]] | None = None


def run(description: dict[str, Any]) -> Result:
    folder, card = find_model(open_folder(unescape(description["output"])))
    target, format, int8 = unescape(description["file"]), description["format"], description["int8"]
    if f"{target}/".startswith(f"{folder}/") or f"{folder}/".startswith(f"{target}/"):
        raise UsageError(f"{target} would change the model in {folder}. Export to another place")
    dataset = _dataset_of(folder, unescape(description["dataset"]))
    if int8 and not dataset:
        raise UsageError("--int8 needs the images that the model was trained on. Give --dataset")
    sample = _sample(dataset, card, _IMAGES_SCORED if int8 else _IMAGES_CHECKED)

    load_tensorflow()
    from shardline.serving import converters
    from shardline.serving.graph import saved_model

    original = converters.Original(folder, card, saved_model.load(folder))
    examples = _sample(dataset, card, _IMAGES_FOR_RANGES, "train").pixels if int8 else None
    say(f"Converting {card.model} to {_TITLES[format]}")
    with tempfile.TemporaryDirectory() as scratch, native_prints_on_stderr():
        made = Path(scratch, "model.keras" if format == "keras" else "model")
        convert: dict[str, Callable[[], Runner]] = {
            "onnx": lambda: converters.to_onnx(original, made),
            "litert": lambda: converters.to_litert(original, made, examples),
            "keras": lambda: converters.to_keras(original, made),
            "savedmodel": lambda: converters.to_saved_model(original, made, description["top"]),
        }
        try:
            check = _compare(original, convert[format](), sample)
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
        size = sum(p.stat().st_size for p in (made, *made.rglob("*")) if p.is_file())
        target = _publish(made, target)

    text = (
        f"Wrote {printable(target)} ({size / 1e6:.1f} MB). On {check['images']:,} "
        f"{'images' if dataset else 'made-up images'} it gives the original's answer for "
        f"{check['agreement']:.1%}\n"
    )
    if int8:
        before, after = check["original_accuracy"], check["accuracy"]
        text += f"Accuracy: {after:.4f} in int8, and {before:.4f} before\n"
        if before - after >= _LOSS_WORTH_A_WARNING:
            check["warnings"] = [
                f"int8 loses {100 * (before - after):.1f} points of accuracy. Export without "
                "--int8, or train a convolutional model"
            ]
            say(f"warning: {check['warnings'][0]}")
    return Result(
        {"file": escape(target), "format": format, "int8": int8, "bytes": size, **check}, text
    )


def _dataset_of(model: Folder, given: str) -> Dataset | None:
    if given:
        return shardline.open(given)
    run = open_folder(str(model).rpartition("/")[0] or "/")
    places = [f"{run}/dataset"]
    if run.has("dataset.json"):
        with run.read("dataset.json") as path:
            places.append(unescape(json.loads(path.read_bytes())["path"]))
    return next((shardline.open(p) for p in places if open_folder(p).has("manifest.json")), None)


def _sample(dataset: Dataset | None, card: Card, count: int, *splits: str) -> Sample:
    """Of these splits, or else of those that were held out."""
    if not dataset:
        height, width, _ = image_shape(card.size)
        cells = np.random.default_rng(0).integers(0, 256, (count, 4, 4, 3), np.uint8)
        return Sample(
            cells[:, np.arange(height) * 4 // height][:, :, np.arange(width) * 4 // width]
        )
    pixels: list[Array] = []
    labels: list[set[str]] = []
    for split in splits or [name for name in dataset.splits if name != "train"] or ["train"]:
        ids = range(min(dataset.splits[split].records, count - len(labels)))
        view: dict[str, Any] = {"training": False, "eval_crop": card.eval_crop, "subset": ids}
        for batch in dataset.batches(split, 32, sides(card.size), **view) if ids else ():
            pixels.append(batch.images[batch.mask])
            for label in batch.labels[batch.mask]:
                labels.append(
                    {dataset.classes[i] for i in (np.flatnonzero(label) if label.ndim else [label])}
                )
    return Sample(np.concatenate(pixels), labels)


def _compare(original: "Original", exported: "Runner", sample: Sample) -> dict[str, Any]:
    card = original.card
    batches = np.array_split(sample.pixels, -(-len(sample.pixels) // 16))
    before, after = (
        np.concatenate([run(b) for b in batches]) for run in (original.probabilities, exported)
    )

    def classes(probabilities: Array) -> list[set[str]]:
        chosen = [
            np.flatnonzero(is_present(row, card)) if card.multi_label else [row.argmax()]
            for row in probabilities
        ]
        return [{card.classes[i] for i in ids} for ids in chosen]

    def share_equal(first: list[set[str]], second: list[set[str]]) -> float:
        return float(np.mean([a == b for a, b in zip(first, second, strict=True)]))

    check = {
        "images": len(before),
        "agreement": share_equal(classes(before), classes(after)),
        "largest_difference": float(np.abs(before - after).max()),
    }
    if sample.labels:
        check["accuracy"] = share_equal(classes(after), sample.labels)
        check["original_accuracy"] = share_equal(classes(before), sample.labels)
    return check


def _publish(made: Path, target: str) -> str:
    """Returns where it went. TensorFlow Serving takes the folder with the highest number."""
    if made.is_file():
        parent, _, name = target.rpartition("/")
        with open_folder(parent or "/").create(name) as path:
            shutil.copyfile(made, path)
        return target
    from shardline.serving.graph import saved_model

    versions = open_folder(target)
    numbers = (
        name.partition("/")[0] for name in versions.names() if name.endswith(saved_model.GRAPH)
    )
    folder = versions / str(1 + max((int(n) for n in numbers if n.isdecimal()), default=0))
    saved_model.publish(made, folder)
    return str(folder)
