"""Adds 1% to a folder of large photos, and times `pack --resize 256` with and without --reuse.

benchmarks/setup
.venv/bin/python -m benchmarks.packing.reuse
"""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.speed.corpora import Corpora

from support import ROOT, cli_json, files_of

IMAGES = 500
ROUNDS = 5


def main() -> None:
    work = ROOT / "build/speed"
    photos = sorted(Corpora(Path(), work).large().glob("*/*"))
    with tempfile.TemporaryDirectory(dir=work) as folder:
        source, old, new, fresh = (Path(folder, name) for name in ("in", "old", "new", "fresh"))

        def add(numbers: range) -> None:
            for number in numbers:
                path = source / str(number % 2) / f"{number}.jpg"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.hardlink_to(photos[number % len(photos)])

        def pack(dataset: Path, *flags: object) -> float:
            shutil.rmtree(dataset, ignore_errors=True)
            start = time.perf_counter()
            cli_json("pack", source, dataset, "--resize=256", *flags)
            return time.perf_counter() - start

        add(range(IMAGES))
        pack(old)
        add(range(IMAGES, IMAGES + IMAGES // 100))
        rounds = [(pack(fresh), pack(new, "--reuse", old)) for _ in range(ROUNDS)]
        if files_of(new) != files_of(fresh):
            raise SystemExit("error: --reuse gave other bytes")
    afresh, reusing = map(statistics.median, zip(*rounds, strict=True))
    print(f"Starting over: {afresh:.2f} s. With --reuse: {reusing:.2f} s, {afresh / reusing:.1f}x")


if __name__ == "__main__":
    main()
