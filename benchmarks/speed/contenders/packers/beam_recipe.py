"""The usual way to resize on Beam: TensorFlow's image ops, then WriteToTFRecord."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import apache_beam as beam

from ..common import QUALITY, Photo, list_photos


def recipe(start: Any, source: str, dataset: str, resize: int, ratio: bool) -> Any:
    return (
        start
        | "List" >> beam.FlatMap(lambda _: list_photos(source))
        | beam.Reshuffle()
        | beam.Map(_to_example, resize, ratio)
        # A shard for each bundle, uncompressed: naming a count would shuffle the pixels.
        | beam.io.WriteToTFRecord(f"{dataset}/train", file_name_suffix=".tfrecord")
    )


def _to_example(photo: Photo, resize: int, ratio: bool) -> bytes:
    import tensorflow as tf

    path = Path(photo.path)
    encoded, size = _shrinker(resize, ratio)(tf.constant(path.read_bytes()))
    example = tf.train.Example()
    features = example.features.feature
    features["image/encoded"].bytes_list.value.append(encoded.numpy())
    features["image/class/label"].int64_list.value.append(photo.label)
    features["image/class/text"].bytes_list.value.append(path.parent.name.encode())
    features["image/filename"].bytes_list.value.append(path.name.encode())
    for name, value in zip(("height", "width"), size.numpy().tolist(), strict=True):
        features[f"image/{name}"].int64_list.value.append(value)
    return bytes(example.SerializeToString())


@functools.cache
def _shrinker(resize: int, ratio: bool) -> Callable[[Any], Any]:
    """One graph for each process, which is quicker than eager ops."""
    import tensorflow as tf

    from ..tf_jpeg import at_best_scale

    def shrink(encoded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        def decode(scale: int) -> tf.Tensor:
            return tf.io.decode_jpeg(encoded, channels=3, ratio=scale)

        def resized() -> tuple[tf.Tensor, tf.Tensor]:
            image = at_best_scale(decode, shorter_side, resize) if ratio else decode(1)
            size = shape * resize // shorter_side
            image = tf.cast(tf.image.resize(image, size, antialias=True) + 0.5, tf.uint8)
            return tf.io.encode_jpeg(image, quality=QUALITY, chroma_downsampling=True), size

        shape = tf.image.extract_jpeg_shape(encoded)[:2]
        shorter_side = tf.reduce_min(shape)
        pair = tf.cond(shorter_side > resize, resized, lambda: (encoded, shape))
        return pair[0], pair[1]

    graph: Callable[[Any], Any] = tf.function(shrink, autograph=False).get_concrete_function(
        tf.TensorSpec([], tf.string)
    )
    return graph
