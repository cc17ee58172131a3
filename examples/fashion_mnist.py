"""Trains the small model on Fashion-MNIST (Zalando Research), by way of PNG class folders.

    sudo apt-get install dataset-fashion-mnist
    .venv/bin/python examples/fashion_mnist.py /tmp/fashion

The dataset's README lists 0.916 test accuracy for two convolutions with pooling. This exits with
status 1 if it falls short of that. It needs Pillow, which `scripts/setup test` installs.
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
PUBLISHED_ACCURACY = 0.916
# The pictures are centred and tightly framed already, so crops would only lose detail.
TRAINING = "--size 28 --epochs 4 --batch-size 128 --augment none --eval-crop full"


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
    arguments = parser.parse_args()
    images, dataset, output = (arguments.folder / name for name in ("images", "dataset", "output"))

    if not (dataset / "manifest.json").exists():
        write_class_folders(arguments.source, images)
        shardline("pack", images, dataset, "--format", "png")
    shardline("train", dataset, output, *TRAINING.split(), "--label-smoothing", "0.1")

    test = json.loads((output / "metrics.json").read_bytes())["test"]
    print(f"Test accuracy: {test['accuracy']:.4f} on {test['count']:,} images")
    return 0 if test["accuracy"] >= PUBLISHED_ACCURACY else 1


if __name__ == "__main__":
    sys.exit(main())
