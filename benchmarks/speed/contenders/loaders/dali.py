"""DALI's CPU pipeline on our shards and their indexes, decoding only the crop."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nvidia.dali import fn, pipeline_def, tfrecord, types

from ..common import ASPECTS, CORES, LEAST_AREA, SIZE, count_images


def batches(dataset: str, batch_size: int, antialias: bool, fast_idct: bool) -> Iterator[int]:
    shards = sorted(Path(dataset).glob("train-*.tfrecord"))

    @pipeline_def(batch_size=batch_size, num_threads=CORES, device_id=None)
    def define() -> tuple[Any, Any]:
        record = fn.readers.tfrecord(
            path=[str(shard) for shard in shards],
            index_path=[f"{dataset}/index/{shard.stem}.idx" for shard in shards],
            features={
                "image/encoded": tfrecord.FixedLenFeature((), tfrecord.string, ""),
                "image/class/label": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
            },
            random_shuffle=True,
            initial_fill=16 * batch_size,
        )
        images = fn.decoders.image_random_crop(
            record["image/encoded"],
            device="cpu",
            output_type=types.RGB,
            random_area=[LEAST_AREA["imagenet"], 1],
            random_aspect_ratio=list(ASPECTS),
            use_fast_idct=fast_idct,
        )
        # A negative width mirrors the image in the same pass.
        width = fn.random.uniform(values=[-SIZE, SIZE])
        images = fn.resize(images, resize_x=width, resize_y=SIZE, antialias=antialias)
        return images, record["image/class/label"]

    pipeline = define()
    pipeline.build()
    while True:
        images, _ = pipeline.run()
        # Left as DALI's list of images: joining them would cost it a copy.
        next(count_images([images.at(0)[None]]))
        yield len(images)
