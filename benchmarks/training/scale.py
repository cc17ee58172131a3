"""Two weeks of `run` from an emulated bucket, stage by stage, at 100,000 and a million images.

    .venv/bin/python -m benchmarks.training.scale SCRATCH [COUNT...]

The images are 32 pixels wide, in 1,000 classes, and 1% are copies. The second week adds 1%. The
backbone is tiny, so that everything else shows. The bucket's server shares the machine's cores.
"""

import collections
import io
import itertools
import json
import os
import pickle
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from benchmarks import ROOT
from PIL import Image

import shardline
from strict_gcs import StrictGcs

CLASSES = 1000
# Each with the file that ends it.
STAGES = {
    "List": "dataset/sources/plan.json",
    "Pack": "dataset/manifest.json",
    "Note the training images": "trained-on.bin",
    "Find copies, and features": None,
    "Fit the head": "checkpoints/*.npz",
    "Score": "scores.json",
    "Export, compare and report": "metrics.json",
}


@shardline.pretrained
def tiny(num_classes: int, size: int):
    """Its 128 features are waves over the mean colour."""
    from keras import Input, Sequential, initializers, layers, ops

    waves = {"kernel_initializer": initializers.RandomNormal(stddev=0.04, seed=0)}
    waves["bias_initializer"] = initializers.RandomUniform(0, 6.28, seed=1)
    start = [Input((size, size, 3)), layers.GlobalAveragePooling2D()]
    return Sequential([*start, layers.Dense(128, ops.sin, **waves), layers.Dense(num_classes)])


def photo(number: int) -> bytes:
    """A class is a mean colour, under a pattern of the image's own."""
    colour = 65 + 14 * np.array(np.unravel_index(number % CLASSES, (10, 10, 10)))
    pattern = np.random.default_rng(number).integers(-60, 61, (8, 8, 1)) + colour
    file = io.BytesIO()
    Image.fromarray(pattern.astype(np.uint8)).resize((32, 32), Image.BILINEAR).save(file, "JPEG")
    return file.getvalue()


def photos(scratch: Path, count: int) -> list[bytes]:
    if not (kept := scratch / f"photos-{count}.pickle").exists():
        made = [photo(n - CLASSES * (n // CLASSES % 100 == 99)) for n in range(count)]
        kept.write_bytes(pickle.dumps(made))
    return pickle.loads(kept.read_bytes())


class Bucket(StrictGcs):
    """It sorts its names once, and keeps no log."""

    def __init__(self) -> None:
        super().__init__()
        self.buckets["photos"], self.empty_pages = {}, False
        self.requests = collections.deque(maxlen=0)

    def add(self, images: list[bytes]) -> None:
        for number, image in enumerate(images, len(self.buckets["photos"])):
            self.put("photos", f"raw/c{number % CLASSES:03}/{number}.jpg", image)
        self._names = sorted(self.buckets["photos"])

    def sorted_names(self, blobs: dict) -> list[str]:
        return self._names


def week(bucket: Bucket, output: Path, run: str) -> tuple[dict[str, float], float]:
    """Each stage's seconds, and the largest process in GiB."""
    model = ["--model", f"{__spec__.name}:tiny", "--size", "32", "--head-only", "--batch-size=1024"]
    command = [Path(sys.executable).with_name("shardline"), "run", "gs://photos/raw", output]
    ends, environment = [time.time()], os.environ | {"STORAGE_EMULATOR_HOST": bucket.url}
    with subprocess.Popen(
        [*command, *model, "--json"], stdout=subprocess.PIPE, env=environment, cwd=ROOT
    ) as process:
        result = json.load(process.stdout)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    assert result["accepted"]
    for pattern in STAGES.values():
        files = (output / run).glob(pattern) if pattern else output.glob("features/*/*.npz")
        ends.append(max(file.stat().st_mtime for file in files))
    seconds = dict(zip([*STAGES, "Afterwards"], np.diff([*ends, time.time()]), strict=True))
    test = result["metrics"]["test"]
    print(f"accuracy {test['accuracy']:.3f} on {test['count']:,}, with {test['seen']:,} seen")
    return seconds, usage.ru_maxrss / 2**20


def main(scratch: Path, counts: list[int]) -> int:
    scratch.mkdir(parents=True, exist_ok=True)
    costs, is_met = [], True
    for count in counts:
        images = photos(scratch, count + count // 100)
        shutil.rmtree(output := scratch / f"out-{count}", ignore_errors=True)
        with Bucket() as bucket:
            bucket.add(images[:count])
            first, memory = week(bucket, output, "")
            bucket.add(images[count:])
            second, later_memory = week(bucket, output, "run-0002")
        for stage in first:
            print(f"{count:>9,} {stage:<28} {first[stage]:7.1f} s {second[stage]:7.1f} s")
        share = sum(map(second.get, STAGES)) / sum(map(first.get, STAGES))
        print(f"{memory:.2f} and {later_memory:.2f} GiB. Week two takes {share:.2f}", flush=True)
        costs.append(np.array([first[stage] for stage in STAGES]) / count)
        is_met &= max(memory, later_memory) <= 3 and share < 0.1
    for fewer, more in itertools.pairwise(costs):
        print("An image's time in each stage grows by", np.round(more / fewer, 2))
        is_met &= max(more / fewer) <= 1.3
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), [*map(int, sys.argv[2:])] or [100_000, 1_000_000]))
