"""Whole commands, beside those of another build.

    .venv/bin/python -m benchmarks.interfaces.release PHOTOS PROGRAM [WORK...]

PHOTOS has 500 to 600 photos in class folders. benchmarks/setup leaves release 0.2.0 as
build/speed/release/bin/shardline. The works are run, one, predict and embed. It exits with status 1
if a goal is missed.
"""

import argparse
import csv
import io
import itertools
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from PIL import Image

OURS = Path(sys.executable).with_name("shardline")
TURNS = (None, *Image.Transpose)[:4]


class Timed(NamedTuple):
    seconds: float
    megabytes: float
    printed: str


def timed(*command: object) -> Timed:
    measured = ["time", "--format=%e %M", *map(str, command)]
    done = subprocess.run(measured, check=True, capture_output=True, text=True)
    seconds, kilobytes = map(float, done.stderr.splitlines()[-1].split())
    return Timed(seconds, kilobytes / 1024, done.stdout)


def race(name: str, work: Callable[[int], Timed], rounds: int) -> tuple[float, float, list[Timed]]:
    """`work` takes 0 for our side and 1 for theirs. Gives our speed, memory and last turn."""
    turns = [[work(0), work(1)] for _ in range(rounds)]
    (ours, our_peak), (theirs, their_peak) = (
        [statistics.median(turn[side][figure] for turn in turns) for figure in (0, 1)]
        for side in (0, 1)
    )
    print(
        f"{name}: {ours:.2f} s and {our_peak:.0f} MiB, against {theirs:.2f} s and "
        f"{their_peak:.0f} MiB: {theirs / ours:.2f}x",
        flush=True,
    )
    return theirs / ours, our_peak / their_peak, turns[-1]


def turned(photos: Path, folder: Path) -> int:
    names = itertools.count()
    for photo in photos.glob("*/*.jpg"):
        (folder / photo.parent.name).mkdir(parents=True, exist_ok=True)
        for turn in TURNS:
            image = Image.open(photo) if turn is None else Image.open(photo).transpose(turn)
            image.save(folder / photo.parent.name / f"{next(names)}.jpg", quality=90)
    return len(list(folder.glob("*/*")))


def describe_rounding(quick: Timed, exact: Timed) -> None:
    pairs = [*zip(*(csv.DictReader(io.StringIO(t.printed)) for t in (quick, exact)), strict=True)]
    gaps = [abs(float(a["probability"]) - float(b["probability"])) for a, b in pairs]
    print(
        f"  --exact takes {exact.seconds:.1f} s, and changes "
        f"{sum(a['class'] != b['class'] for a, b in pairs)} classes. Probabilities differ by "
        f"{statistics.mean(gaps):.4f} on average, and by {max(gaps):.3f} at most"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("program", type=Path)
    parser.add_argument("works", nargs="*", default=["run", "one", "predict", "embed"])
    parser.add_argument("--rounds", type=int, default=5, help="of run and one")
    arguments = parser.parse_args()
    programs, photos, works = (OURS, arguments.program), arguments.photos, arguments.works
    met = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        outs, many = [scratch / "ours", scratch / "theirs"], scratch / "many"

        def run(side: int) -> Timed:
            shutil.rmtree(outs[side], ignore_errors=True)
            return timed(programs[side], "run", photos, outs[side], "--size=112")

        def predict(side: int, images: Path = many, *flags: str) -> Timed:
            return timed(programs[side], "predict", outs[side], images, "--format=csv", *flags)

        def embed(side: int) -> Timed:
            return timed(programs[side], "embed", scratch / "ds", scratch / f"{side}", "--size=112")

        speed, _, last = race("run", run, arguments.rounds if "run" in works else 1)
        for line in (line for side in last for line in side.printed.splitlines()):
            if line.startswith(("validation ", "test ")):
                print(f"  {line}")
        met.append(speed >= 2.5)
        if "one" in works:
            photo = next(photos.glob("*/*.jpg"))
            speed, memory, _ = race("one photo", lambda s: predict(s, photo), arguments.rounds)
            met.append(speed >= 8 and memory <= 1 / 3)
        count = turned(photos, many)
        if "predict" in works:
            speed, _, last = race(f"predict {count:,}", predict, 1)
            describe_rounding(last[0], predict(0, many, "--exact"))
            met.append(speed >= 1.8)
        if "embed" in works:
            timed(OURS, "pack", many, scratch / "ds", "--split=train=1")
            met.append(race(f"embed {count:,}", embed, 1)[0] >= 1.8)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
