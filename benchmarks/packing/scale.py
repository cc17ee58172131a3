"""Time and memory at 100,000 and 1,000,000 small files, and for planning 10,000,000 paths.

Usage: .venv/bin/python -m benchmarks.packing.scale SCRATCH_FOLDER

Run scripts/test first, which builds the planning benchmark. The images take 5 GB and are kept in
the scratch folder for the next run.
"""

import argparse
import io
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

import shardline

PROGRAM = Path(shardline.__file__).parent / "bin" / "shardline"
PLAN_BENCHMARK = Path(__file__).parents[2] / "build" / "benchmarks" / "plan_benchmark"
CLASSES = 1000


def thumbnail(seed: int) -> bytes:
    file = io.BytesIO()
    pixels = np.random.default_rng(seed).integers(0, 256, (32, 32, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(file, "JPEG")
    return file.getvalue()


def make_source(folder: Path, count: int) -> Path:
    if not folder.exists():
        images = [thumbnail(seed) for seed in range(256)]
        unfinished = folder.with_suffix(".part")
        for label in range(CLASSES):
            class_folder = unfinished / f"n{label:08}"
            class_folder.mkdir(parents=True, exist_ok=True)
            for i in range(count // CLASSES):
                (class_folder / f"n{label:08}_{i}.JPEG").write_bytes(images[(label + i) % 256])
        unfinished.rename(folder)
    return folder


def measure(*command: str | Path) -> tuple[float, float]:
    """Seconds, and peak resident memory in MiB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def pack(source: Path, dataset: Path) -> tuple[float, float]:
    shutil.rmtree(dataset, ignore_errors=True)
    return measure(PROGRAM, "pack", source, dataset, "--split", "train=1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    dataset = arguments.scratch / "dataset"

    per_image = []
    for count in (100_000, 1_000_000):
        source = make_source(arguments.scratch / f"images-{count}", count)
        runs = [pack(source, dataset) for _ in range(arguments.rounds)]
        per_image.append(statistics.median(seconds for seconds, _ in runs) / count)
        peak = max(memory for _, memory in runs)
        print(f"pack {count:>10,} files: {per_image[-1] * 1e6:5.1f} us an image, {peak:,.0f} MiB")
    print(f"time per image grows {per_image[1] / per_image[0]:.2f}x")

    start = time.perf_counter()
    next(shardline.open(dataset).batches("train", 256, 224))
    print(f"first batch from the million: {time.perf_counter() - start:.2f} s")

    seconds, peak = measure(PLAN_BENCHMARK, "10000000")
    print(f"plan 10,000,000 paths: {seconds:.1f} s, {peak:,.0f} MiB")


if __name__ == "__main__":
    main()
