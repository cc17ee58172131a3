"""Trains on Fashion-MNIST (Zalando Research), by way of PNG class folders.

    sudo apt-get install dataset-fashion-mnist
    .venv/bin/python examples/fashion_mnist.py /tmp/fashion [default] [longer]

With no flags the goal is a test accuracy of 0.92. For the longer recipe it is 0.934, which the
dataset's README lists for two convolutions with batch normalisation. This exits with status 1 if
one is missed. It needs Pillow, which `scripts/setup test` installs.
"""

import argparse
import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = "t-shirt trouser pullover dress coat sandal shirt sneaker bag ankle-boot"
RECIPES = {"default": ("", 0.92), "longer": ("--size 32 --epochs 20 --erase 0.5", 0.934)}


def read_idx(path: Path, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def write_class_folders(source: Path, images: Path) -> None:
    for split, prefix in (("train", "train"), ("test", "t10k")):
        pictures = read_idx(source / f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
        labels = read_idx(source / f"{prefix}-labels-idx1-ubyte.gz", 8)
        folders = [images / split / name for name in CLASSES.split()]
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        for number, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
            Image.fromarray(picture).save(folders[label] / f"{number:05}.png")


def shardline(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "shardline", *arguments], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="gets the images, the dataset and the model")
    parser.add_argument("--source", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("recipes", nargs="*", default=list(RECIPES), help=" or ".join(RECIPES))
    arguments = parser.parse_args()
    images, dataset = arguments.folder / "images", arguments.folder / "dataset"

    if not (dataset / "manifest.json").exists():
        write_class_folders(arguments.source, images)
        shardline("pack", images, dataset, "--format", "png")
    missed = False
    for name in arguments.recipes:
        flags, goal = RECIPES[name]
        shardline("train", dataset, arguments.folder / name, *flags.split())
        test = json.loads((arguments.folder / name / "metrics.json").read_bytes())["test"]
        print(f"Test accuracy, {name}: {test['accuracy']:.4f} on {test['count']:,} images")
        missed |= test["accuracy"] < goal
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
