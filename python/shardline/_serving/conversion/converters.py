"""A trained model in other formats. Each writes a local file, and returns a way to run it."""

import functools
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from shardline._base.arrays import Array
from shardline._base.console import printable
from shardline._model import card as cards
from shardline._model import models
from shardline._model.card import Card
from shardline._model.exported import Exported
from shardline._model.graph import saved_model, signatures
from shardline._model.landmarks import Landmarks
from shardline._model.sizes import image_shape, sides
from shardline._serving.answers import marks_of
from shardline._serving.conversion.agreement import Runner
from shardline._storage.folders import Folder
from shardline._tf.images import crop_for_evaluation

_CROPS = {
    "center": "take the central 7/8 of the largest part that has this aspect",
    "full": "take the whole image",
    "pad": "keep its aspect, and centre it on black",
}


@dataclass(frozen=True)
class Original:
    folder: Folder
    card: Card
    model: Any  # The SavedModel.
    any_size: bool = False

    @functools.cached_property
    def function(self) -> Any:
        card = self.card

        def verdicts(pixels: tf.Tensor) -> signatures.Outputs:
            if self.any_size:
                pixels = crop_for_evaluation(pixels[0], sides(card.size), card.eval_crop)[None]
            return signatures.verdicts(self.model, pixels, card)

        shape = (1, None, None, 3) if self.any_size else (None, *image_shape(card.size))
        return tf.function(verdicts, [tf.TensorSpec(shape, tf.uint8, "pixels")], autograph=False)

    @property
    def outputs(self) -> list[str]:
        return ["probabilities", *marks_of(self.card)]

    def runner(self) -> Runner:
        return one_by_one(self.function) if self.any_size else self.function

    def attach_metadata(self, path: Path, more: Mapping[str, str] | None = None) -> None:
        """As a zip, or within one."""
        names = "".join(f"{printable(name)}\n" for name in self.card.classes)
        files = {"labels.txt": names, "shardline.json": self.metadata(), **(more or {})}
        with zipfile.ZipFile(path, "a") as archive:
            for name, text in files.items():
                archive.writestr(zipfile.ZipInfo(name), text)

    def metadata(self) -> str:
        height, width = sides(self.card.size)
        preprocessing = (
            "Turn the image upright and lay it on its background; "
            f"{_CROPS[self.card.eval_crop]}; resize it to {height} high and {width} wide, "
            "antialiased; give RGB from 0 to 255, as [batch, height, width, 3]"
        )
        if self.any_size:
            preprocessing = (
                "Turn the image upright; give RGB from 0 to 255, as [1, height, width, 3]"
            )
        return json.dumps(json.loads(self.card.to_json()) | {"preprocessing": preprocessing})


def one_by_one(run: Runner) -> Runner:
    def run_all(pixels: Array) -> dict[str, Array]:
        answers = [run(image[None]) for image in pixels]
        return {name: np.concatenate([each[name] for each in answers]) for name in answers[0]}

    return run_all


def to_keras(original: Original, path: Path, function: str = "") -> Runner:
    build = models.import_function(function) if function else None
    Exported(original.folder, original.card).keras_model(build).save(path)
    original.attach_metadata(path)
    model = keras.saving.load_model(path)
    return lambda pixels: {
        "probabilities": signatures.probabilities(model(np.float32(pixels)), original.card)
    }


def to_saved_model(original: Original, path: Path, top: int) -> Runner:
    module = tf.Module()
    for name in ("weights", "temperature", *Landmarks._fields, "answers", "logits", "embed"):
        if hasattr(original.model, name):
            setattr(module, name, getattr(original.model, name))
    extras = {cards.FILE: original.card.to_json()}
    if architecture := original.folder.read_text(cards.ARCHITECTURE):
        extras[cards.ARCHITECTURE] = architecture
    saved_model.save(module, signatures.add_signatures(module, original.card, top), extras, path)
    model = tf.saved_model.load(str(path))
    return lambda pixels: model.signatures["pixels"](tf.constant(pixels))
