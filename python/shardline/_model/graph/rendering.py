"""pack's --range, --bands and --background in stock ops, for the exported model."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

_WHITE = (255, 255, 255)
_MOST_PIXELS = 1 << 28  # As in pack.
_EVERY_BYTE = [bytes([value]) for value in range(256)]
_USE_PREDICT = "Send a JPEG or a PNG, or classify it with `shardline predict`"


def render(encoded: tf.Tensor, rendering: Mapping[str, Any]) -> tf.Tensor:
    """uint8 [height, width, 3], as pack would have stored it. What it cannot follow, it refuses."""
    background = tf.constant(rendering.get("background", _WHITE), tf.float32)
    image = tf.case(
        [
            (
                tf.io.is_jpeg(encoded),
                lambda: tf.io.decode_jpeg(encoded, 3, dct_method="INTEGER_ACCURATE"),
            ),
            (_has(encoded, b"\x89PNG"), lambda: _png(encoded, rendering, background)),
            (_has(encoded, b"GIF8"), lambda: _gif(encoded, background)),
            (_has(encoded, b"BM"), lambda: _bmp(encoded, background)),
        ],
        default=lambda: _other(encoded, background),
    )
    image = tf.ensure_shape(image, (None, None, 3))
    bands = rendering.get("bands")
    if not bands:
        return image
    refusal = why_unreadable(rendering)
    with tf.control_dependencies([tf.Assert((max(bands) <= 3) & (tf.size(image) > 0), [refusal])]):
        return tf.gather(image, [min(band, 3) - 1 for band in (bands * 3)[:3]], axis=2)


def why_unreadable(rendering: Mapping[str, Any]) -> str:
    """For an image that `render` fails on."""
    if max(bands := rendering.get("bands") or [1]) > 3:
        return (
            f"this model was trained on bands {bands} of images that TensorFlow cannot read. "
            "Classify them with `shardline predict`"
        )
    return f"this is no image that TensorFlow can decode, or it is damaged. {_USE_PREDICT}"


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


def _gif(encoded: tf.Tensor, background: tf.Tensor) -> tf.Tensor:
    """The first frame. TensorFlow would leave black what is transparent."""

    def table_size(flags: tf.Tensor) -> tf.Tensor:
        return flags // 128 * 6 * 2 ** (flags % 8)

    def past_block(at: tf.Tensor, inside: tf.Tensor, control: tf.Tensor) -> tuple[tf.Tensor, ...]:
        control = tf.where(~inside & (_byte(encoded, at + 1) == 0xF9), at, control)
        length = _byte(encoded, at)
        return at + tf.where(inside, length + 1, 2), ~inside | (length > 0), control

    shared_table = table_size(_byte(encoded, 10))
    frame, _, control = tf.while_loop(
        lambda at, inside, _: inside | (_byte(encoded, at) == 0x21),
        past_block,
        (13 + shared_table, tf.constant(False), tf.constant(0)),
    )
    is_clear = (control > 0) & (_byte(encoded, control + 3) % 2 == 1)
    own_table = table_size(_byte(encoded, frame + 9))
    index = 3 * _byte(encoded, control + 6)
    entry = tf.where(own_table > 0, frame + 10, 13) + index
    colour = tf.strings.reduce_join(tf.gather(_EVERY_BYTE, tf.cast(background, tf.int32)))
    repainted = _replaced(_replaced(encoded, entry, colour), control + 3, b"\0")
    is_listed = index < tf.where(own_table > 0, own_table, shared_table)
    opaque = tf.where(is_clear & is_listed, repainted, encoded)
    # TensorFlow takes the largest frame for the whole picture, so we place the frame ourselves.
    left, top, width, height = (_short(encoded, frame + at) for at in (1, 3, 5, 7))
    cornered = _replaced(opaque, frame + 1, bytes(4))
    first = tf.io.decode_image(cornered, channels=3, expand_animations=False)[:height, :width]
    below, beside = _short(encoded, 8) - top - height, _short(encoded, 6) - left - width
    margins = tf.maximum([[top, below], [left, beside], [0, 0]], 0)
    sides = tf.add(tf.reduce_sum(margins[:2], axis=1), (height, width))
    pixels = tf.reduce_prod(tf.cast(sides, tf.int64))
    with tf.control_dependencies([tf.Assert(pixels <= _MOST_PIXELS, [_USE_PREDICT])]):
        image, within = (tf.pad(x, margins) for x in (first, tf.ones_like(first, tf.bool)))
    own = 3 * _byte(encoded, 11)
    around = tf.where(
        is_clear | (own >= shared_table), _to_bytes(background), _bytes(encoded, 13 + own, 3)
    )
    return tf.where(within, image, around)


def _bmp(encoded: tf.Tensor, background: tf.Tensor) -> tf.Tensor:
    """TensorFlow takes a palette's numbers for grey, and any packing for the plain one."""
    header, bits, packing = (_byte(encoded, at) for at in (14, 28, 30))
    has_plain_masks = tf.reduce_all(
        _bytes(encoded, 54, 12) == [0, 0, 255, 0, 0, 255, 0, 0, 255, 0, 0, 0]
    )
    is_plain = (packing == 0) | ((packing == 3) & (bits == 32) & has_plain_masks)
    refusal = f"TensorFlow cannot read this kind of BMP. {_USE_PREDICT}"
    with tf.control_dependencies([tf.Assert(is_plain & (header >= 40), [refusal])]):
        image = tf.io.decode_bmp(encoded)

    def from_palette() -> tf.Tensor:
        palette = tf.reshape(_bytes(encoded, 14 + header, 1024), (256, 4))[:, 2::-1]
        return tf.gather(palette, tf.cast(image[..., 0], tf.int32))

    # Many programs declare alpha and leave it all zero, meaning opaque.
    has_alpha = (header >= 56) & (_byte(encoded, 69) > 0) & tf.reduce_any(image[..., 3:] > 0)
    return tf.case(
        [(bits == 8, from_palette), (has_alpha, lambda: _laid_on(background, image))],
        default=lambda: image[..., :3],
    )


def _other(encoded: tf.Tensor, background: tf.Tensor) -> tf.Tensor:
    image = tf.io.decode_image(encoded, expand_animations=False)
    return tf.cond(tf.shape(image)[2] == 4, lambda: _laid_on(background, image), lambda: image)


def _laid_on(background: tf.Tensor, rgba: tf.Tensor) -> tf.Tensor:
    values = tf.cast(rgba, tf.float32)
    alpha = values[..., 3:] / 255
    return _to_bytes(values[..., :3] * alpha + background * (1 - alpha))


def _to_bytes(values: tf.Tensor) -> tf.Tensor:
    return tf.saturate_cast(values + 0.5, tf.uint8)


def _from(encoded: tf.Tensor, at: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    return tf.strings.substr(encoded, tf.minimum(at, tf.strings.length(encoded)), length)


def _replaced(encoded: tf.Tensor, at: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
    return _from(encoded, 0, at) + new + _from(encoded, at + tf.strings.length(new), -1)


def _has(encoded: tf.Tensor, mark: bytes) -> tf.Tensor:
    return _from(encoded, 0, len(mark)) == mark


def _bytes(encoded: tf.Tensor, at: tf.Tensor, count: int) -> tf.Tensor:
    """Zeros past the end."""
    return tf.io.decode_raw(_from(encoded, at, count), tf.uint8, fixed_length=count)


def _byte(encoded: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
    return tf.cast(_bytes(encoded, at, 1)[0], tf.int32)


def _short(encoded: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
    return _byte(encoded, at) + 256 * _byte(encoded, at + 1)
