"""An SPDL pipeline over a file per image, with FFmpeg's filters to crop, resize and flip."""

import ctypes
import math
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import spdl.io
from spdl.pipeline import PipelineBuilder

from ..common import ASPECTS, CORES, LEAST_AREA, SIZE, count_images, list_photos


def _filters(scaler: str) -> str:
    """FFmpeg works the crop out from the picture's size, and trims one that does not fit."""
    area = random.uniform(LEAST_AREA["imagenet"], 1)
    aspect = math.exp(random.uniform(*map(math.log, ASPECTS)))
    crop = (
        f"crop=w='min(iw,sqrt(iw*ih*{area * aspect}))':h='min(ih,sqrt(iw*ih*{area / aspect}))'"
        f":x=(iw-ow)*{random.random()}:y=(ih-oh)*{random.random()}"
    )
    flip = ",hflip" if random.getrandbits(1) else ""
    return f"{crop}{flip},scale={SIZE}:{SIZE}:flags={scaler},format=pix_fmts=rgb24"


def batches(source: str, batch_size: int, scaler: str, threads_per_core: int) -> Iterator[int]:
    for library in Path(sys.prefix).glob("lib/libavdevice.so"):  # SPDL does not look for conda's.
        ctypes.CDLL(str(library))

    def groups() -> Iterator[list[str]]:
        paths = [photo.path for photo in list_photos(source)]
        while True:
            yield random.sample(paths, batch_size)

    def load(paths: list[str]) -> Any:
        frames = [
            spdl.io.decode_packets(spdl.io.demux_image(path), filter_desc=_filters(scaler))
            for path in paths
        ]
        return spdl.io.to_numpy(spdl.io.convert_frames(frames))

    threads = threads_per_core * CORES
    builder = PipelineBuilder().add_source(groups()).pipe(load, concurrency=threads).add_sink(2)
    pipeline = builder.build(num_threads=threads, max_failures=0)
    with pipeline.auto_stop():
        yield from count_images(pipeline)
