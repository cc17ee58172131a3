"""The script that `pack` replaces: a process for each core, each writing whole shards.

An image that needs no resizing is decoded at 1/8 scale as a check, and stored as it is. Any other
is decoded at the smallest scale that still covers the new size. Nothing is synced to disk.
"""

import importlib
import io
import multiprocessing
import os
import random
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from ..common import CORES, QUALITY, Photo, jpeg_scale, list_photos, shrunk
from .tfrecords import write_example

_SHARDS = 16 * CORES  # Enough that the workers finish together.

Size = tuple[int, int]


def _with_pillow(encoded: bytes, image: Image.Image, size: Size) -> bytes:
    image.draft("RGB", size)
    file = io.BytesIO()
    image.resize(size, Image.Resampling.BILINEAR).save(file, "JPEG", quality=QUALITY, subsampling=2)
    return file.getvalue()


def _with_opencv(encoded: bytes, image: Image.Image, size: Size) -> bytes:
    from .. import opencv

    return opencv.small_jpeg(opencv.decode(encoded, jpeg_scale(min(image.size), min(size))), size)


def _with_vips_thumbnail(encoded: bytes, image: Image.Image, size: Size) -> bytes:
    from .vips import pyvips

    return _vips_jpeg(pyvips.Image.thumbnail_buffer(encoded, size[0], height=size[1], size="force"))


def _with_vips_resize(encoded: bytes, image: Image.Image, size: Size) -> bytes:
    from .vips import pyvips

    scale = jpeg_scale(min(image.size), min(size))
    large = pyvips.Image.jpegload_buffer(encoded, shrink=scale, access="sequential")
    small = large.resize(size[0] / large.width, vscale=size[1] / large.height, kernel="linear")
    return _vips_jpeg(small)


def _vips_jpeg(image: Any) -> bytes:
    return bytes(image.jpegsave_buffer(Q=QUALITY, subsample_mode="on", keep=0))


_RESIZERS: dict[str, Callable[[bytes, Image.Image, Size], bytes]] = {
    "pillow": _with_pillow,
    "opencv": _with_opencv,
    "vips_thumbnail": _with_vips_thumbnail,
    "vips_resize": _with_vips_resize,
}


def _check_png(encoded: bytes, library: str) -> None:
    if library == "spng":
        importlib.import_module("pyspng").load(encoded)
    else:
        from .. import opencv

        opencv.decode(encoded, 1)


def _write_shard(shard: str, photos: list[Photo], resize: int | None, library: str) -> int:
    with Path(shard).open("wb", buffering=1 << 20) as file:
        for name, label in photos:
            path = Path(name)
            encoded = path.read_bytes()
            image = Image.open(io.BytesIO(encoded))
            size, channels = image.size, len(image.getbands())
            if resize and min(size) > resize:
                size = shrunk(*size, resize)
                encoded = _RESIZERS[library](encoded, image, size)
            elif image.format == "PNG" and library != "pillow":
                _check_png(encoded, library)
            else:
                image.draft("L", (1, 1))  # Grey reads every coefficient too, and converts less.
                image.load()
            features: dict[str, bytes | int] = {
                "image/encoded": encoded,
                "image/class/label": label,
                "image/class/text": path.parent.name.encode(),
                "image/filename": f"{path.parent.name}/{path.name}".encode(),
                "image/width": size[0],
                "image/height": size[1],
                "image/channels": channels,
                "image/format": str(image.format).encode(),
            }
            write_example(file, features)
    return len(photos)


def pack(
    source: str, scratch: str, resize: int | None = None, library: str = "pillow"
) -> Iterator[int]:
    with multiprocessing.Pool(CORES) as pool:
        while True:
            folder = tempfile.mkdtemp(dir=scratch)
            photos = list_photos(source)
            random.shuffle(photos)
            tasks = [
                (f"{folder}/train-{shard:05}.tfrecord", photos[shard::_SHARDS], resize, library)
                for shard in range(_SHARDS)
            ]
            yield sum(pool.starmap(_write_shard, tasks, chunksize=1))


def only_write(source: str, scratch: str) -> Iterator[int]:
    """The disk's own speed, for as many bytes."""
    photos = [Path(photo.path).read_bytes() for photo in list_photos(source)]
    while True:
        with tempfile.NamedTemporaryFile(dir=scratch, delete=False, buffering=1 << 22) as file:
            file.writelines(photos)
            file.flush()
            os.fsync(file.fileno())
        yield len(photos)
