"""FFCV as in its guide to images, over a file for which it encodes each JPEG again."""

import tempfile
from collections.abc import Iterator
from typing import Any

from ffcv.fields import IntField, RGBImageField
from ffcv.fields.decoders import RandomResizedCropRGBImageDecoder
from ffcv.loader import Loader, OrderOption
from ffcv.transforms import RandomHorizontalFlip, ToTensor
from ffcv.writer import DatasetWriter
from PIL import Image

from ..common import CORES, QUALITY, SIZE, count_images, list_photos


class _Photos:
    def __init__(self, source: str) -> None:
        self._photos = list_photos(source)

    def __len__(self) -> int:
        return len(self._photos)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, label = self._photos[index]
        return Image.open(path).convert("RGB"), label


def batches(source: str, batch_size: int) -> Iterator[int]:
    fields = {"image": RGBImageField(write_mode="jpg", jpeg_quality=QUALITY), "label": IntField()}
    steps = [RandomResizedCropRGBImageDecoder((SIZE, SIZE)), RandomHorizontalFlip(), ToTensor()]
    with tempfile.NamedTemporaryFile(suffix=".beton") as file:
        DatasetWriter(file.name, fields, num_workers=CORES).from_indexed_dataset(_Photos(source))
        loader = Loader(
            file.name,
            batch_size,
            num_workers=CORES,
            os_cache=True,
            order=OrderOption.RANDOM,
            pipelines={"image": steps},
        )
        next(iter(loader))  # It is now mapped, so the file can go.
    while True:
        yield from count_images(images for images, _ in loader)
