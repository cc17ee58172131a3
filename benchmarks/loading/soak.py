"""Runs loaders for ten minutes, and prints the process's memory, files and threads each minute.

Usage: .venv/bin/python -m benchmarks.loading.soak DATASET [MINUTES]

One loader runs throughout. Beside it others are started and abandoned, as evaluations are.
"""

import os
import sys
import time
from pathlib import Path

import shardline


def main(path: str, minutes: str = "10") -> None:
    dataset = shardline.open(path)
    endless = dataset.batches("train", 64, 224, augment="imagenet", epochs=None)
    images = 0
    for minute in range(1, int(minutes) + 1):
        resident = []
        end = time.monotonic() + 60
        while time.monotonic() < end:
            next(dataset.batches("train", 16, 224, training=False))
            for _ in range(50):
                images += int(next(endless).mask.sum())
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                resident.append(pages * os.sysconf("SC_PAGE_SIZE") >> 20)
        files, threads = (len(list(Path("/proc/self", name).iterdir())) for name in ("fd", "task"))
        print(
            f"Minute {minute}: {min(resident)} to {max(resident)} MiB, {files} files, "
            f"{threads} threads, {images:,} images",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
