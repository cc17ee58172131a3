"""A training image from a JPEG file, for the loaders that leave decoding to their user."""

import io
import random
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from .. import opencv
from ..common import SIZE, jpeg_scale, random_crop


def with_pillow(path: str) -> Any:
    image: Image.Image = Image.open(path)
    full_width = image.width
    left, top, width, height = random_crop(*image.size)
    scale = jpeg_scale(min(width, height), SIZE)
    image.draft("RGB", (image.width // scale, image.height // scale))
    scale = round(full_width / image.width)
    box = (left / scale, top / scale, (left + width) / scale, (top + height) / scale)
    image = image.resize((SIZE, SIZE), Image.Resampling.BILINEAR, box)
    if random.getrandbits(1):
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def with_opencv(path: str) -> Any:
    """Not antialiased, beyond what scaled decoding gives."""
    encoded = Path(path).read_bytes()
    crop = random_crop(*Image.open(io.BytesIO(encoded)).size)
    scale = jpeg_scale(min(crop.width, crop.height), SIZE)
    left, top, width, height = (value // scale for value in crop)
    pixels = opencv.decode(encoded, scale)[top : top + height, left : left + width]
    return opencv.training_image(pixels, flip=bool(random.getrandbits(1)))


DECODERS = {"pillow": with_pillow, "opencv": with_opencv}
