"""The loader's image transforms in stock TensorFlow ops, for the tf engine and for serving."""

import math

import tensorflow as tf

_CROP_DRAWS = 10

Size = tuple[int, int]  # (height, width)


def decode_for_evaluation(encoded: tf.Tensor, size: Size, eval_crop: str) -> tf.Tensor:
    """An encoded image as uint8 [height, width, 3], cropped as in evaluation."""
    image = tf.cond(
        tf.io.is_jpeg(encoded),
        lambda: tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE"),
        lambda: tf.io.decode_image(encoded, channels=3, expand_animations=False),
    )
    return crop_for_evaluation(image, size, eval_crop)


def crop_for_evaluation(image: tf.Tensor, size: Size, eval_crop: str) -> tf.Tensor:
    image.set_shape([None, None, 3])
    if eval_crop == "pad":
        return _padded(image, size)
    if eval_crop == "center":
        shape = tf.shape(image)[:2]
        part = tf.maximum(1, _largest_within(shape, size) * 7 // 8)
        image = _crop(image, _centred(shape, part))
    return resize(image, size)


def decode_window(encoded: tf.Tensor, window: tf.Tensor) -> tf.Tensor:
    """The [y, x, height, width] part of a stored image. A JPEG is decoded no further."""
    return tf.cond(
        tf.io.is_jpeg(encoded),
        lambda: tf.io.decode_and_crop_jpeg(
            encoded, window, channels=3, dct_method="INTEGER_ACCURATE"
        ),
        lambda: _crop(tf.io.decode_png(encoded, channels=3), window),
    )


def resize(image: tf.Tensor, size: Size) -> tf.Tensor:
    return tf.ensure_shape(_resized(image, size), (*size, 3))


def trimmed_window(shape: tf.Tensor, least_side: float, seed: tf.Tensor) -> tf.Tensor:
    share, place = tf.unstack(tf.random.stateless_uniform([2, 2], seed))
    sides = tf.cast(shape, tf.float32)
    kept = tf.round((least_side + share * (1 - least_side)) * sides)
    corner = tf.minimum(place * (sides - kept + 1), sides - kept)
    return tf.cast(tf.concat([corner, kept], axis=0), tf.int32)


def random_window(shape: tf.Tensor, least_area: float, seed: tf.Tensor, size: Size) -> tf.Tensor:
    """Like RandomCrop in the native loader: the first of ten draws that fits."""
    height, width = size
    area, aspect, y, x = tf.unstack(tf.random.stateless_uniform([4, _CROP_DRAWS], seed))
    side = tf.sqrt((least_area + area * (1 - least_area)) * tf.cast(tf.reduce_prod(shape), "float"))
    stretch = tf.exp((aspect - 0.5) * math.log(4 / 3)) * math.sqrt(width / height)
    sizes = tf.cast(tf.round(tf.stack([side / stretch, side * stretch], axis=1)), tf.int32)
    room = shape - sizes
    corners = tf.cast(tf.stack([y, x], axis=1) * tf.cast(room + 1, tf.float32), tf.int32)
    windows = tf.concat([tf.minimum(corners, room), sizes], axis=1)
    fitting = tf.boolean_mask(windows, tf.reduce_all((sizes > 0) & (room >= 0), axis=1))
    largest = _largest_within(shape, (height, width), (4, 3))
    if height == width:
        fallback = _centred(shape, largest)
    else:
        spare = shape - largest
        corner = tf.cast(tf.stack([y[0], x[0]]) * tf.cast(spare + 1, tf.float32), tf.int32)
        fallback = tf.concat([tf.minimum(corner, spare), largest], axis=0)
    return tf.concat([fitting, [fallback]], axis=0)[0]


def _resized(image: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return tf.saturate_cast(tf.image.resize(image, size, antialias=True) + 0.5, tf.uint8)


def _padded(image: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
    place = _largest_within(tf.constant(size), tf.shape(image)[:2])
    before = (size - place) // 2
    margins = tf.pad(tf.stack([before, size - place - before], axis=1), [[0, 1], [0, 0]])
    return tf.ensure_shape(tf.pad(_resized(image, place), margins), (*size, 3))


def _largest_within(
    shape: tf.Tensor, aspect: tf.Tensor, slack: tuple[int, int] = (1, 1)
) -> tf.Tensor:
    """The largest [height, width] in `shape` whose aspect is within `slack` of that of `aspect`."""
    room, ratio = tf.cast(shape, tf.int64), tf.cast(aspect, tf.int64)
    sides = room[::-1] * ratio * slack[0] // (ratio[::-1] * slack[1])
    return tf.cast(tf.clip_by_value(sides, 1, room), tf.int32)


def _centred(shape: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return tf.concat([(shape - size) // 2, size], axis=0)


def _crop(image: tf.Tensor, window: tf.Tensor) -> tf.Tensor:
    y, x, height, width = tf.unstack(window, num=4)
    return image[y : y + height, x : x + width]
