"""The loader's image transforms in stock TensorFlow ops, for the tf engine and for serving."""

import math

import tensorflow as tf

_CROP_DRAWS = 10


def decode_for_evaluation(encoded: tf.Tensor, size: int, eval_crop: str = "center") -> tf.Tensor:
    """An encoded image as uint8 [size, size, 3], cropped as in evaluation."""
    image = tf.cond(
        tf.io.is_jpeg(encoded),
        lambda: tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE"),
        lambda: tf.io.decode_image(encoded, channels=3, expand_animations=False),
    )
    image.set_shape([None, None, 3])
    return resize(_crop(image, evaluation_window(tf.shape(image)[:2], eval_crop)), size)


def decode_window(encoded: tf.Tensor, window: tf.Tensor) -> tf.Tensor:
    """The [y, x, height, width] part of a stored image. A JPEG is decoded no further."""
    return tf.cond(
        tf.io.is_jpeg(encoded),
        lambda: tf.io.decode_and_crop_jpeg(
            encoded, window, channels=3, dct_method="INTEGER_ACCURATE"
        ),
        lambda: _crop(tf.io.decode_png(encoded, channels=3), window),
    )


def resize(image: tf.Tensor, size: int) -> tf.Tensor:
    resized = tf.image.resize(image, (size, size), antialias=True)
    return tf.ensure_shape(tf.saturate_cast(resized + 0.5, tf.uint8), (size, size, 3))


def evaluation_window(shape: tf.Tensor, eval_crop: str) -> tf.Tensor:
    """[y, x, height, width] within an image of `shape`, which is [height, width]."""
    if eval_crop == "full":
        return _centred(shape, shape)
    return _centred(shape, tf.fill([2], tf.maximum(1, tf.reduce_min(shape) * 7 // 8)))


def random_window(shape: tf.Tensor, least_area: float, seed: tf.Tensor) -> tf.Tensor:
    """Like RandomCrop in the native loader: the first of ten draws that fits."""
    area, aspect, y, x = tf.unstack(tf.random.stateless_uniform([4, _CROP_DRAWS], seed))
    side = tf.sqrt((least_area + area * (1 - least_area)) * tf.cast(tf.reduce_prod(shape), "float"))
    stretch = tf.exp((aspect - 0.5) * math.log(4 / 3))
    sizes = tf.cast(tf.round(tf.stack([side / stretch, side * stretch], axis=1)), tf.int32)
    room = shape - sizes
    corners = tf.cast(tf.stack([y, x], axis=1) * tf.cast(room + 1, tf.float32), tf.int32)
    windows = tf.concat([tf.minimum(corners, room), sizes], axis=1)
    fitting = tf.boolean_mask(windows, tf.reduce_all((sizes > 0) & (room >= 0), axis=1))
    fallback = _centred(shape, tf.minimum(shape, shape[::-1] * 4 // 3))
    return tf.concat([fitting, [fallback]], axis=0)[0]


def _centred(shape: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return tf.concat([(shape - size) // 2, size], axis=0)


def _crop(image: tf.Tensor, window: tf.Tensor) -> tf.Tensor:
    y, x, height, width = tf.unstack(window, num=4)
    return image[y : y + height, x : x + width]
