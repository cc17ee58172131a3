"""Image files made byte by byte, and what pack makes of them."""

import io
import json
import struct
import zlib

import numpy as np
import pillow_heif
import tensorflow as tf
from PIL import Image, ImageCms, ImageOps

from support import cli, rejections, write

pillow_heif.register_heif_opener()

ORIENTATION = 0x0112
FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "HEIF", "AVIF"]


class Packed:
    """Packs `files` (name to bytes) as one class: `stored` has bytes and `rejected` reasons."""

    def __init__(self, root, files, *flags, **options):
        self.dataset = root / "dataset"
        cli(*pack_arguments(root, files), *flags, **options)
        self.rejected = {self._name(p): why for p, why in rejections(self.dataset).items()}
        self.stored, self.sizes = {}, {}
        for record in tf.data.TFRecordDataset(sorted(map(str, self.dataset.glob("*.tfrecord*")))):
            fields = tf.train.Example.FromString(record.numpy()).features.feature
            name = self._name(fields["image/filename"].bytes_list.value[0].decode())
            self.stored[name] = fields["image/encoded"].bytes_list.value[0]
            self.sizes[name] = tuple(
                fields[f"image/{side}"].int64_list.value[0] for side in ("width", "height")
            )
        assert sorted([*self.stored, *self.rejected]) == sorted(files)

    @staticmethod
    def _name(path):
        return path.removeprefix("all/").removesuffix(".jpg")

    def pixels(self, name):
        pixels = tf.io.decode_jpeg(self.stored[name], channels=3, dct_method="INTEGER_ACCURATE")
        assert pixels.shape[1::-1] == self.sizes[name]
        return pixels.numpy()

    def detail(self, name):
        rows = map(json.loads, (self.dataset / "rejected.jsonl").read_bytes().splitlines())
        return next(row["detail"] for row in rows if self._name(row["path"]) == name)


def pack_arguments(root, files):
    """Every file is named .jpg, so only its content can tell what it is."""
    for name, content in files.items():
        path = root / "source" / "all" / f"{name}.jpg"
        if not path.exists():  # A second run must find its source unchanged.
            write(path, content)
    return ["pack", root / "source", root / "dataset", "--split=train=1", "--max-rejected=100%"]


def reference(content):
    """Pillow's picture: upright, through a CMYK profile, scaled to 8 bits and laid on white."""
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        srgb = ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
    if image.mode.startswith("I;16"):
        grey = np.asarray(image)
        transparent = grey == image.info.get("transparency", -1)
        image = Image.fromarray(np.where(transparent, 255, np.rint(grey / 257)).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def segment(marker, body):
    return bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body


def without_segments(jpeg, marker):
    """Drops the header segments of one kind."""
    kept, at = jpeg[:2], 2
    while jpeg[at + 1] != 0xDA:
        end = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big")
        kept += b"" if jpeg[at + 1] == marker else jpeg[at:end]
        at = end
    return kept + jpeg[at:]


def flat_jpeg(width, height, scans=1):
    """A grey progressive JPEG: one scan of zero DC terms, then empty scans of one AC term."""
    one_code = bytes([1] + [0] * 15)
    blocks = -(-width // 8) * -(-height // 8)
    return b"".join(
        [
            b"\xff\xd8",
            segment(0xDB, bytes([0] + [1] * 64)),
            segment(0xC2, struct.pack(">BHH4B", 8, height, width, 1, 1, 0x11, 0)),
            segment(0xC4, b"\x00" + one_code + b"\x00" + b"\x10" + one_code + b"\xe0"),
            segment(0xDA, bytes([1, 1, 0, 0, 0, 0])) + bytes(-(-blocks // 8)),
            (segment(0xDA, bytes([1, 1, 0, 1, 1, 0])) + bytes(2 * -(-blocks // 2**14)))
            * (scans - 1),
            b"\xff\xd9",
        ]
    )


def png(width, height, depth, colour_type, rows, *extra):
    header = struct.pack(">2I5B", width, height, depth, colour_type, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows, 1), *extra, b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


def bmp(width, height, bits, compression, data, palette=b""):
    info = struct.pack("<IiiHHI20x", 40, width, height, 1, bits, compression)
    return b"BM" + struct.pack("<I4xI", 0, 54 + len(palette)) + info + palette + data


def exif(orientation):
    tags = Image.Exif()
    tags[ORIENTATION] = orientation
    return tags.tobytes()
