"""The SavedModel: encoded images in, class names and probabilities out, with TensorFlow alone."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from shardline.errors import ShardlineError
from shardline.tf_images import crop_for_evaluation
from shardline.training import architecture
from shardline.training import card as cards
from shardline.training.arrays import Array
from shardline.training.card import Card
from shardline.training.classifier import Classifier
from shardline.training.exif import decode_upright
from shardline.training.folders import Folder
from shardline.training.rendering import render
from shardline.training.sizes import image_shape, sides

_GRAPH = "saved_model.pb"


def export(
    classifier: Classifier, weights: Sequence[Array], card: Card, folders: Sequence[Folder]
) -> None:
    module = _serving_module(classifier, weights, card)
    with tempfile.TemporaryDirectory() as scratch:
        tf.saved_model.save(
            module,
            scratch,
            signatures={"serving_default": module.serve},
            options=tf.saved_model.SaveOptions(experimental_custom_gradients=False),
        )
        Path(scratch, cards.FILE).parent.mkdir()
        Path(scratch, cards.FILE).write_text(card.to_json())
        Path(scratch, architecture.FILE).write_text(architecture.describe(classifier, card.size))
        files = [str(p.relative_to(scratch)) for p in Path(scratch).rglob("*") if p.is_file()]
        for folder in folders:
            # Without its graph a model is visibly not there, so that goes first and returns last.
            folder.delete(_GRAPH)
            for name in sorted(files, key=lambda name: name == _GRAPH):
                with folder.create(name) as path:
                    shutil.copyfile(Path(scratch, name), path)


def load(folder: Folder) -> Any:
    """Has `serve(image_bytes)`, `logits(images)` for cropped uint8 pixels, and `weights`."""
    with tempfile.TemporaryDirectory() as scratch:
        for name in folder.names():
            if name == _GRAPH or name.rpartition("/")[0] == "variables":
                Path(scratch, name).parent.mkdir(exist_ok=True)
                with folder.read(name) as path:
                    shutil.copyfile(path, Path(scratch, name))
        try:
            return tf.saved_model.load(scratch)
        except Exception as error:  # TensorFlow and protobuf raise many kinds for a damaged file.
            cause = str(error).strip().partition("\n")[0].replace(scratch, str(folder))
            raise ShardlineError(
                f"cannot load the model in {folder}: {cause}. "
                "Repeat the train command to export it again"
            ) from error


def _serving_module(classifier: Classifier, weights: Sequence[Array], card: Card) -> tf.Module:
    module = tf.Module()
    module.weights = [tf.Variable(weight, trainable=False) for weight in weights]
    names = [name.encode("utf-8", "surrogateescape") for name in card.classes]
    shape = image_shape(card.size)

    def logits(images: tf.Tensor) -> tf.Tensor:
        raw = classifier.infer([tf.convert_to_tensor(w) for w in module.weights], images)
        return raw / card.temperature

    def serve(image_bytes: tf.Tensor, rendering: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        @tf.autograph.experimental.do_not_convert
        def decode(encoded: tf.Tensor) -> tf.Tensor:
            image = render(encoded, rendering)
            return decode_upright(
                encoded,
                sides(card.size),
                lambda size: crop_for_evaluation(image, size, card.eval_crop),
            )

        images = tf.map_fn(decode, image_bytes, fn_output_signature=tf.TensorSpec(shape, tf.uint8))
        scores = module.logits(images)
        return {
            "class_name": tf.gather(names, tf.argmax(scores, axis=1)),
            "probabilities": tf.sigmoid(scores) if card.multi_label else tf.nn.softmax(scores),
            # Vertex AI splits every output by image, so each image gets the list.
            "classes": tf.tile([names], [tf.shape(scores)[0], 1]),
        }

    module.logits = tf.function(logits, [tf.TensorSpec((None, *shape), tf.uint8)], autograph=False)
    files = [tf.TensorSpec([None], tf.string, "image_bytes")]
    module.serve = tf.function(
        lambda image_bytes: serve(image_bytes, card.rendering), files, autograph=False
    )
    if card.rendering:  # For images that the engine has rendered already.
        module.serve_packed = tf.function(
            lambda image_bytes: serve(image_bytes, {}), files, autograph=False
        )
    return module
