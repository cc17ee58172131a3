"""With --format png, a plain PNG keeps its compressed pixels, if TensorFlow can read them."""

import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf

import shardline
from support import encode, picture

ROWS = b"".join(b"\0" + bytes(range(y, y + 128, 4)) for y in range(32))


def png_of(stream):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = b"IHDR" + struct.pack(">IIB4x", 32, 32, 8)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, b"IDAT" + stream, b"IEND")))


def in_nine_bits(symbols):
    """One block, whose first 257 symbols have nine bits. That leaves half of the codes unused."""

    def number(value, bits):
        return f"{value:0{bits}b}"[::-1]

    order = (16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15)
    bits = "1" + number(2, 2) + number(symbols - 257, 5) + number(0, 5) + number(15, 4)
    bits += "".join(number(int(length in (0, 9)), 3) for length in order)
    bits += "1" * 257 + "0" * (symbols - 257 + 1)
    bits += "".join(f"{symbol:09b}" for symbol in (*ROWS, 256))
    packed = int(bits[::-1], 2).to_bytes(-(-len(bits) // 8), "little")
    return b"\x78\x01" + packed + struct.pack(">I", zlib.adler32(ROWS))


def pack(tmp_path, *files):
    rows = [{"bytes": file, "label": "a"} for file in files]
    options = {"split": "train=1", "format": "png", "max_rejected": "100%", "progress": False}
    count = shardline.pack(rows, tmp_path / "ds", **options)["packed"]
    return [
        record.encoded for record in shardline.open(tmp_path / "ds").records("train", range(count))
    ]


def test_the_pixels_are_not_compressed_again_and_nothing_else_is_kept(tmp_path):
    file = png_of(zlib.compress(ROWS, 0))
    assert pack(tmp_path, file + b"secret") == [file]


@pytest.mark.parametrize(
    "stream",
    [
        in_nine_bits(257),
        in_nine_bits(288),
        b"\x08\x1d" + zlib.compress(ROWS[:528] * 2)[2:],  # Its window is too small.
        zlib.compress(ROWS + b"more"),
        zlib.compress(ROWS) + b"secret",
    ],
    ids=["incomplete", "too-many-symbols", "window", "long", "trailing"],
)
def test_tensorflow_reads_whatever_is_stored(tmp_path, stream):
    for stored in pack(tmp_path, png_of(stream), encode(picture(0, (32, 32)), "PNG")):
        assert np.shape(tf.io.decode_png(stored, 3)) == (32, 32, 3)
        assert b"secret" not in stored
