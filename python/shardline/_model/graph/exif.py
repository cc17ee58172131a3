"""An image's EXIF orientation in stock ops, so that a served model sees photos as pack did."""

from collections.abc import Callable

import tensorflow as tf

_HEADER_BYTES = 1 << 18
_START_OF_SCAN = 0xDA
_ORIENTATION_TAG = 0x0112
# By orientation: whether to transpose, then to mirror left to right, then top to bottom.
_MOVES = [
    (False, False, False),
    (False, False, False),
    (False, True, False),
    (False, True, True),
    (False, False, True),
    (True, False, False),
    (True, True, False),
    (True, True, True),
    (True, False, True),
]


def decode_upright(
    encoded: tf.Tensor, size: tuple[int, int], decode: Callable[[tuple[int, int]], tf.Tensor]
) -> tf.Tensor:
    """An upright image of this height and width. `decode` gives the stored one at any size."""
    transpose, mirror, invert = tf.unstack(tf.gather(tf.constant(_MOVES), _orientation(encoded)))
    image = tf.cond(
        transpose,
        lambda: tf.transpose(decode((size[1], size[0])), (1, 0, 2)),
        lambda: decode(size),
    )
    image = tf.where(mirror, tf.reverse(image, [1]), image)
    return tf.where(invert, tf.reverse(image, [0]), image)


def _as_jpeg_header(encoded: tf.Tensor) -> tf.Tensor:
    """One that holds the EXIF chunk of a PNG or a WebP."""
    is_png = tf.strings.substr(encoded + b"    ", 1, 3) == "PNG"
    parts = tf.strings.split(encoded, tf.where(is_png, "eXIf", "EXIF"))
    chunk = tf.where(tf.size(parts) > 1, parts[-1], "") + b" " * 10
    chunk = tf.strings.substr(chunk, tf.where(is_png, 0, 4), -1)  # A WebP has its length there.
    start = b"\xff\xd8\xff\xe1\xff\xff"
    is_exif = tf.reduce_any(tf.strings.substr(chunk, 0, 4) == [b"II*\0", b"MM\0*"])
    return tf.strings.join([start, tf.where(is_exif, b"Exif\0\0", b""), chunk])


def _orientation(encoded: tf.Tensor) -> tf.Tensor:
    """From 1 to 8, or 0 where there is none. Any bytes are safe."""
    header = tf.cond(tf.io.is_jpeg(encoded), lambda: encoded, lambda: _as_jpeg_header(encoded))
    header = tf.strings.substr(header, 0, _HEADER_BYTES)
    data = tf.io.decode_raw(tf.strings.join([header, b"\0"]), tf.uint8)

    def byte(at: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.gather(data, tf.minimum(at, tf.size(data) - 1)), tf.int32)

    def short(at: tf.Tensor, little_endian: tf.Tensor = False) -> tf.Tensor:
        first, second = byte(at), byte(at + 1)
        return tf.where(little_endian, second * 256 + first, first * 256 + second)

    def is_exif(at: tf.Tensor) -> tf.Tensor:
        name = byte(at + 4 + tf.range(6))
        return (short(at) == 0xFFE1) & tf.reduce_all(name == list(b"Exif\0\0"))

    (segment,) = tf.while_loop(
        lambda at: (byte(at) == 0xFF) & (byte(at + 1) != _START_OF_SCAN) & ~is_exif(at),
        lambda at: (at + 2 + short(at + 2),),
        (tf.constant(2),),
    )
    tiff = segment + 10
    little = byte(tiff) == ord("I")
    # A segment is under 64 KiB, so the low half of the directory's offset is all of it.
    directory = tiff + short(tiff + tf.where(little, 4, 6), little)
    found = (short(0) == 0xFFD8) & is_exif(segment)
    entries = directory + 2 + 12 * tf.range(tf.where(found, short(directory, little), 0))
    values = tf.where(short(entries, little) == _ORIENTATION_TAG, short(entries + 8, little), 0)
    orientation = tf.reduce_sum(values)
    return tf.where(orientation < len(_MOVES), orientation, 0)
