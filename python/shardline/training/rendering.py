"""pack's --range, --bands and --background in stock ops, for the exported model."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

_WHITE = (255, 255, 255)
_USE_PREDICT = "Convert it to PNG, or classify it with `shardline predict`"


def render(encoded: tf.Tensor, rendering: Mapping[str, Any]) -> tf.Tensor:
    """uint8 [height, width, 3], as pack would have stored it. What it cannot follow, it refuses."""
    background = tf.constant(rendering.get("background", _WHITE), tf.float32)
    image = tf.case(
        [
            (
                tf.io.is_jpeg(encoded),
                lambda: tf.io.decode_jpeg(encoded, 3, dct_method="INTEGER_ACCURATE"),
            ),
            (_has(encoded, 0, b"\x89PNG"), lambda: _png(encoded, rendering, background)),
        ],
        default=lambda: _opaque(encoded),
    )
    bands = rendering.get("bands")
    if not bands:
        return image
    refusal = (
        f"this model was trained on bands {bands} of images that TensorFlow cannot read. "
        "Classify them with `shardline predict`"
    )
    with tf.control_dependencies([tf.Assert((max(bands) <= 3) & (tf.size(image) > 0), [refusal])]):
        return tf.gather(image, [min(band, 3) - 1 for band in (bands * 3)[:3]], axis=2)


def _png(encoded: tf.Tensor, rendering: Mapping[str, Any], background: tf.Tensor) -> tf.Tensor:
    depth, colour_type = _byte(encoded, 24), _byte(encoded, 25)
    chunks = tf.strings.split(encoded, "IDAT", maxsplit=1)[0]
    has_alpha = (colour_type >= 4) | (tf.size(tf.strings.split(chunks, "tRNS", maxsplit=1)) > 1)

    def samples(channels: int) -> tf.Tensor:
        def wide() -> tf.Tensor:
            low, high = rendering.get("range", (0, 65535))
            ends = tf.constant([(low, high)] * 3 + [(0, 65535)], tf.float32)[:channels]
            values = tf.cast(tf.io.decode_png(encoded, channels, tf.uint16), tf.float32)
            return _to_bytes((values - ends[:, 0]) * 255 / (ends[:, 1] - ends[:, 0]))

        return tf.cond(depth == 16, wide, lambda: tf.io.decode_png(encoded, channels))

    return tf.cond(has_alpha, lambda: _laid_on(background, samples(4)), lambda: samples(3))


def _opaque(encoded: tf.Tensor) -> tf.Tensor:
    """TensorFlow drops the transparency of a GIF, a WebP or a BMP."""
    before_frame = tf.strings.substr(encoded, 0, 2048)
    control = tf.strings.split(before_frame, b"\x21\xf9\x04", maxsplit=1)
    is_clear = (
        (_has(encoded, 0, b"GIF") & (tf.size(control) > 1) & (_byte(control[-1], 0) % 2 == 1))
        | (_has(encoded, 12, b"VP8X") & (_byte(encoded, 20) // 16 % 2 == 1))
        | (_has(encoded, 12, b"VP8L") & (_byte(encoded, 24) // 16 % 2 == 1))
        | (
            _has(encoded, 0, b"BM")
            & (_byte(encoded, 28) == 32)
            & (_byte(encoded, 14) >= 56)
            & (_byte(encoded, 69) > 0)
        )
    )
    refusal = f"this model reads transparency only in PNG files. {_USE_PREDICT}"
    with tf.control_dependencies([tf.Assert(~is_clear, [refusal])]):
        return tf.io.decode_image(encoded, channels=3, expand_animations=False)


def _laid_on(background: tf.Tensor, rgba: tf.Tensor) -> tf.Tensor:
    values = tf.cast(rgba, tf.float32)
    alpha = values[..., 3:] / 255
    return _to_bytes(values[..., :3] * alpha + background * (1 - alpha))


def _to_bytes(values: tf.Tensor) -> tf.Tensor:
    return tf.saturate_cast(values + 0.5, tf.uint8)


def _from(encoded: tf.Tensor, at: int, length: int) -> tf.Tensor:
    return tf.strings.substr(encoded, tf.minimum(at, tf.strings.length(encoded)), length)


def _has(encoded: tf.Tensor, at: int, mark: bytes) -> tf.Tensor:
    return _from(encoded, at, len(mark)) == mark


def _byte(encoded: tf.Tensor, at: int) -> tf.Tensor:
    """Zero past the end."""
    return tf.cast(tf.io.decode_raw(_from(encoded, at, 1), tf.uint8, fixed_length=1)[0], tf.int32)
