"""What a SavedModel offers: stock TensorFlow ops round a network."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from shardline._model.card import Card
from shardline._model.graph.exif import decode_upright
from shardline._model.graph.rendering import render, why_unreadable
from shardline._model.sizes import image_shape, sides
from shardline._tf.images import crop_for_evaluation

DEFAULT_TOP = 5

Outputs = dict[str, tf.Tensor]


def add_network(module: tf.Module, network: Callable[[tf.Tensor], Outputs], card: Card) -> None:
    """From pixels, `network` gives logits and embeddings. `module.answers` adds their nearness.

    If the card marks unknown images, `module` has the fields of `Landmarks`.
    """

    def answers(images: tf.Tensor) -> Outputs:
        outputs = network(images)
        if card.marks_unknown:
            embeddings = outputs["embeddings"]
            lengths = tf.sqrt(tf.reduce_sum(tf.square(embeddings), 1)) + 1e-12
            cosines = tf.reduce_max(embeddings @ module.bearings, 1) / lengths
            outputs["nearness"] = cosines - module.least_cosine
        return outputs

    pixels = [tf.TensorSpec((None, *image_shape(card.size)), tf.uint8)]
    module.answers = whole = tf.function(answers, pixels, autograph=False)
    module.logits = tf.function(lambda images: whole(images)["logits"], pixels, autograph=False)
    module.embed = tf.function(lambda images: whole(images)["embeddings"], pixels, autograph=False)


def answers_of(module: tf.Module, images: tf.Tensor) -> Outputs:
    """The models of release 0.2 and before have only logits."""
    return (
        module.answers(images) if hasattr(module, "answers") else {"logits": module.logits(images)}
    )


def verdicts(module: tf.Module, images: tf.Tensor, card: Card) -> Outputs:
    """What every format gives: probabilities first, and perhaps known and sure."""
    answers = answers_of(module, images)
    outputs = {"probabilities": probabilities(answers["logits"], card)}
    if card.marks_unknown:
        outputs["known"] = answers["nearness"] >= 0
    if card.sure_from:
        outputs["sure"] = tf.reduce_max(outputs["probabilities"], 1) >= card.sure_from
    return outputs


def add_signatures(module: tf.Module, card: Card, top: int | None = None) -> dict[str, Any]:
    """`module` has a network, and perhaps `classes`. It gains `serve`.

    With `top`, the default signature gives only that many classes.
    """
    names = getattr(module, "classes", card.encoded_classes)
    files = tf.TensorSpec([None], tf.string, "image_bytes")
    pixels = tf.TensorSpec((None, *image_shape(card.size)), tf.uint8, "pixels")

    def traced(function: Callable[[tf.Tensor], Any], spec: tf.TensorSpec) -> Any:
        return tf.function(function, [spec], autograph=False)

    module.decode = traced(lambda image_bytes: _decode_each(image_bytes, card), files)

    def classify(images: tf.Tensor) -> Outputs:
        outputs = verdicts(module, images, card)
        return outputs | {"class_name": tf.gather(names, tf.argmax(outputs["probabilities"], 1))}

    def likeliest(images: tf.Tensor) -> Outputs:
        most = top or DEFAULT_TOP
        count = min(most, len(card.classes)) or tf.minimum(most, tf.size(names))
        outputs = verdicts(module, images, card)
        best = tf.math.top_k(outputs["probabilities"], count)
        return outputs | {"classes": tf.gather(names, best.indices), "probabilities": best.values}

    def on_files(answer: Callable[[tf.Tensor], Outputs]) -> Callable[[tf.Tensor], Outputs]:
        def answer_files(image_bytes: tf.Tensor) -> Outputs:
            images, is_sound = module.decode(image_bytes)
            outputs = {
                key: tf.where(
                    is_sound[:, None] if value.shape.rank == 2 else is_sound,
                    value,
                    tf.zeros((), value.dtype),
                )
                for key, value in answer(images).items()
            }
            return outputs | {"error": tf.where(is_sound, "", why_unreadable(card.rendering))}

        return answer_files

    def serve(image_bytes: tf.Tensor) -> Outputs:
        # Vertex AI splits every output by image, so each image gets the list.
        return on_files(classify)(image_bytes) | {
            "classes": tf.tile(tf.expand_dims(names, 0), [tf.size(image_bytes), 1])
        }

    module.serve = traced(serve, files)
    signatures = {
        "serving_default": module.serve,
        "top": traced(on_files(likeliest), files),
        "pixels": traced(lambda pixels: classify(pixels), pixels),
    }
    if hasattr(module, "embed"):
        signatures["embeddings"] = traced(
            on_files(lambda images: {"embeddings": module.embed(images)}), files
        )
    if top:
        signatures |= {"serving_default": signatures["top"], "all": module.serve}
    return signatures


def probabilities(logits: tf.Tensor, card: Card) -> tf.Tensor:
    logits = tf.reshape(logits, (-1, len(card.classes))) if card.classes else logits
    return tf.sigmoid(logits) if card.multi_label else tf.nn.softmax(logits)


def _decode_each(image_bytes: tf.Tensor, card: Card) -> tuple[tf.Tensor, tf.Tensor]:
    """The pictures, and which are sound. A graph can survive an op's failure only in tf.data."""

    @tf.autograph.experimental.do_not_convert
    def decode(number: tf.Tensor, encoded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        image = render(encoded, card.rendering)
        return number, decode_upright(
            encoded, sides(card.size), lambda size: crop_for_evaluation(image, size, card.eval_crop)
        )

    count, shape = tf.size(image_bytes, tf.int64), image_shape(card.size)
    numbered = tf.data.Dataset.from_tensor_slices((tf.range(count), image_bytes))
    decoded = numbered.map(decode, num_parallel_calls=8).ignore_errors()
    # One more picture, so that the batch is never empty.
    spare = tf.data.Dataset.from_tensors((count, tf.zeros(shape, tf.uint8)))
    # Tuning and rewriting the pipeline would take longer than a request.
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    numbers, images = (
        decoded.concatenate(spare).batch(count + 1).with_options(options).get_single_element()
    )
    places = tf.searchsorted(numbers, tf.range(count), out_type=tf.int64)
    is_sound = tf.gather(numbers, places) == tf.range(count)
    return tf.ensure_shape(tf.gather(images, places), (None, *shape)), is_sound
