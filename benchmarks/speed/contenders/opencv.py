"""OpenCV, on one thread in each worker."""

from typing import Any

import cv2
import numpy as np

from .common import QUALITY, SIZE

cv2.setNumThreads(0)

_READ_AT_SCALE = {
    1: cv2.IMREAD_COLOR,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    8: cv2.IMREAD_REDUCED_COLOR_8,
}


def decode(encoded: bytes, scale: int) -> Any:
    flags = _READ_AT_SCALE[scale] | cv2.IMREAD_IGNORE_ORIENTATION
    return cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)


def training_image(pixels: Any, flip: bool) -> Any:
    pixels = cv2.resize(pixels, (SIZE, SIZE), interpolation=cv2.INTER_LINEAR)
    return cv2.cvtColor(cv2.flip(pixels, 1) if flip else pixels, cv2.COLOR_BGR2RGB)


def small_jpeg(pixels: Any, size: tuple[int, int]) -> bytes:
    pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return bytes(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, QUALITY])[1].data)
