"""`shardline run` with no flags, against `--model small` and against the usual Keras recipe.

    .venv/bin/python -m benchmarks.training.default_model flower_photos/ [accuracy] [scale] [keras]

Times are those of whole processes, from a folder of photos to an exported model, with the weights
already downloaded. Each split holds a fifth out. Exits with status 1 if a goal is missed.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from PIL import Image

import shardline

SEEDS = (0, 1, 2)
COPIES = 6


class Run(NamedTuple):
    accuracy: float
    seconds: float


def timed(*arguments: object) -> tuple[str, float]:
    started = time.monotonic()
    command = [sys.executable, *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return output, time.monotonic() - started


def ours(photos: Path, output: Path, seed: int, *flags: str) -> Run:
    split = ("--seed", seed, "--split", "train=0.8,test=0.2")
    text, seconds = timed("-m", "shardline", "run", photos, output, "--json", *split, *flags)
    result = json.loads(text)
    run = Run(result["metrics"]["test"]["accuracy"], seconds)
    print(f"{result['model']}, seed {seed}: {run.accuracy:.3f} in {seconds:.0f} s", flush=True)
    return run


def accuracy(photos: Path, scratch: Path) -> bool:
    auto = [ours(photos, scratch / f"auto{seed}", seed) for seed in SEEDS]
    small = ours(photos, scratch / "small", SEEDS[0], "--model", "small")
    mean = statistics.mean(run.accuracy for run in auto)
    ratio = statistics.median(run.seconds for run in auto) / small.seconds
    print(f"Mean accuracy {mean:.3f}, in {ratio:.2f}x the time of small")
    return mean >= 0.93 and ratio <= 1.5


def scale(photos: Path, scratch: Path) -> bool:
    """Only the times mean anything here, as the held-out photos have copies in training."""
    for photo in photos.glob("*/*.jpg"):
        folder = scratch / "copies" / photo.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        with Image.open(photo) as image:
            for n in range(COPIES):
                image.crop((n, n, *image.size)).save(folder / f"{n}-{photo.name}", quality=90)
    auto = ours(scratch / "copies", scratch / "many-auto", 0)
    small = ours(scratch / "copies", scratch / "many-small", 0, "--model", "small")
    print(f"With {COPIES} times the photos: {auto.seconds / small.seconds:.2f}x the time of small")
    return auto.seconds < small.seconds


def keras(photos: Path, scratch: Path) -> bool:
    auto = ours(photos, scratch / "raced", 0)
    dataset = shardline.open(scratch / "raced/dataset")
    for name, split in dataset.splits.items():
        for record in dataset.records(name, range(split.records)):
            target = scratch / "folders" / name / record.filename
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(photos / record.filename, target)
    script = Path(__file__).with_name("keras_recipe.py")
    text, seconds = timed(script, scratch / "folders", scratch / "keras")
    usual = Run(float(text.split()[-1]), seconds)
    print(f"Keras: {usual.accuracy:.3f} in {seconds:.0f} s, {seconds / auto.seconds:.1f}x our time")
    return auto.accuracy >= usual.accuracy and seconds >= 4 * auto.seconds


def main() -> int:
    races = {race.__name__: race for race in (accuracy, scale, keras)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("photos", type=Path, help="a folder of JPEGs for each class")
    parser.add_argument("races", nargs="*", default=list(races), help=", ".join(races))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        met = [races[name](arguments.photos, Path(scratch)) for name in arguments.races]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
