"""tf.data as its performance guide has it, from shards or from a file per image.

It is spared two things that Shardline does: its order is not repeatable, and unless asked its
resizing is not antialiased.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import tensorflow as tf

from ..common import ASPECTS, CORES, LEAST_AREA, SIZE, count_images, list_photos
from ..tf_jpeg import at_best_scale
from . import downloads

_FEATURES = {
    "image/encoded": tf.io.FixedLenFeature([], tf.string),
    "image/class/label": tf.io.FixedLenFeature([], tf.int64),
}
_SHUFFLED_BATCHES = 16


def from_shards(
    dataset: str, batch_size: int, training: bool = True, **options: Any
) -> Iterator[int]:
    def parse(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        features = tf.io.parse_single_example(record, _FEATURES)
        return features["image/encoded"], features["image/class/label"]

    files = tf.data.Dataset.list_files(f"{dataset}/train-*.tfrecord", shuffle=training).repeat()
    records = files.interleave(
        tf.data.TFRecordDataset, num_parallel_calls=tf.data.AUTOTUNE, deterministic=False
    )
    if training:
        records = records.shuffle(_SHUFFLED_BATCHES * batch_size)
    return _batches(records, parse, batch_size, training, **options)


def from_files(source: str, batch_size: int, **options: Any) -> Iterator[int]:
    paths, labels = map(list, zip(*list_photos(source), strict=True))
    photos = tf.data.Dataset.from_tensor_slices((paths, labels)).shuffle(len(paths)).repeat()
    return _batches(
        photos, lambda path, label: (tf.io.read_file(path), label), batch_size, **options
    )


def from_objects(
    url: str, source: str, batch_size: int, connections: int, **options: Any
) -> Iterator[int]:
    """TensorFlow's own Cloud Storage client ignores emulators, so Python downloads for it."""

    def groups() -> Iterable[tuple[list[bytes], list[int]]]:
        return downloads.in_groups(url, source, batch_size, connections)

    signature = (tf.TensorSpec([batch_size], tf.string), tf.TensorSpec([batch_size], tf.int64))
    photos = tf.data.Dataset.from_generator(groups, output_signature=signature)
    return _batches(photos.prefetch(2).unbatch(), lambda *photo: photo, batch_size, **options)


def _batches(
    elements: tf.data.Dataset,
    read: Callable[..., tuple[tf.Tensor, tf.Tensor]],
    batch_size: int,
    training: bool = True,
    augment: str = "imagenet",
    ratio: bool = False,
    dct_method: str = "INTEGER_FAST",
    autotune: bool = True,
    dtype: str = "uint8",
    flip_first: bool = True,
    antialias: bool = False,
    size: int = SIZE,
    png: bool = False,
) -> Iterator[int]:
    def load(*element: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        encoded, label = read(*element)
        if png:
            shape = tf.shape(whole := tf.io.decode_png(encoded, 3))
        else:
            shape = tf.image.extract_jpeg_shape(encoded)
        window = _random_window(shape, augment) if training else _central_window(shape)
        if png:
            image = tf.slice(whole, [window[0], window[1], 0], [window[2], window[3], 3])
        else:
            image = _decode(encoded, window, ratio, dct_method)
        if training and flip_first:
            image = tf.image.random_flip_left_right(image)
        image = tf.cast(tf.image.resize(image, (size, size), antialias=antialias), dtype)
        if training and not flip_first:
            image = tf.image.random_flip_left_right(image)
        return image, label

    calls = tf.data.AUTOTUNE if autotune else 4 * CORES
    pairs = (
        elements.map(load, num_parallel_calls=calls, deterministic=False)
        .batch(batch_size, drop_remainder=True)
        .prefetch(tf.data.AUTOTUNE)
    )
    return count_images((images for images, _ in pairs), size)


def _random_window(shape: tf.Tensor, augment: str) -> tf.Tensor:
    corner, extent, _ = tf.image.sample_distorted_bounding_box(
        shape,
        tf.zeros([1, 0, 4]),
        min_object_covered=0,
        aspect_ratio_range=ASPECTS,
        area_range=(LEAST_AREA[augment], 1),
        max_attempts=10,
        use_image_if_no_bounding_boxes=True,
    )
    return tf.concat([corner[:2], extent[:2]], axis=0)


def _central_window(shape: tf.Tensor) -> tf.Tensor:
    side = tf.reduce_min(shape[:2]) * 7 // 8
    return tf.concat([(shape[:2] - side) // 2, [side, side]], axis=0)


def _decode(encoded: tf.Tensor, window: tf.Tensor, ratio: bool, dct_method: str) -> tf.Tensor:
    decode = functools.partial(
        tf.io.decode_and_crop_jpeg, encoded, channels=3, dct_method=dct_method
    )
    if not ratio:
        return decode(window)
    # The window counts pixels of the scaled image.
    return at_best_scale(
        lambda scale: decode(window // scale, ratio=scale), tf.reduce_min(window[2:]), SIZE
    )
