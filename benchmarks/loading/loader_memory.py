"""The loader's peak memory on large photos, at several batch sizes and under sampling.

Usage: .venv/bin/python -m benchmarks.loading.loader_memory FOLDER

Packs 256 photos of 8.7 MB into FOLDER, unless they are there from an earlier run.
"""

import multiprocessing
import re
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

import shardline

PHOTOS = 256
IMAGES_READ = 768
CASES = {
    "Batch 8": {"batch_size": 8},
    "Batch 128": {"batch_size": 128},
    "Batch 256": {"batch_size": 256},
    "Batch 256, elastic": {"batch_size": 256, "order": "elastic"},
    "Batch 256, one in 16 drawn 15 times as often": {
        "batch_size": 256,
        "sample": [1 if record % 16 else 15 for record in range(PHOTOS)],
    },
}


def pack_photos(folder: Path) -> None:
    noise = np.random.default_rng(0).integers(0, 256, (2500, 3870, 3), dtype=np.uint8)
    with tempfile.TemporaryDirectory() as source:
        first = Path(source, "a/0.jpg")
        first.parent.mkdir()
        Image.fromarray(noise).save(first, quality=90)
        for number in range(1, PHOTOS):
            first.with_stem(str(number)).hardlink_to(first)
        shardline.pack(source, folder, split="train=1")


def peak_mebibytes() -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(folder: Path, case: str) -> None:
    batch_size = CASES[case]["batch_size"]
    dataset = shardline.open(folder)
    before, start = peak_mebibytes(), time.monotonic()
    batches = dataset.batches("train", size=224, augment="imagenet", epochs=None, **CASES[case])
    images = sum(int(batch.mask.sum()) for batch in islice(batches, IMAGES_READ // batch_size))
    rate = images / (time.monotonic() - start)
    grown = peak_mebibytes() - before
    print(f"{case}: {grown:,.0f} MiB with the batches, {rate:.0f} images a second")


def main(folder: Path) -> None:
    if not (folder / "manifest.json").exists():
        pack_photos(folder)
    split = shardline.open(folder).splits["train"]
    print(f"Records of {sum(shard.size for shard in split.files) / split.records / 1e6:.1f} MB")
    for case in CASES:
        process = multiprocessing.get_context("spawn").Process(target=measure, args=(folder, case))
        process.start()
        process.join()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
