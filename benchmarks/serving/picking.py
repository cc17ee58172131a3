"""What 100 more labels gain, when `predict --pick` chooses the images and when chance does.

    .venv/bin/python -m benchmarks.serving.picking SET SCRATCH

Each of five seeds starts from four training images a class, and the rest are the pile.
"""

import random
import shutil
import statistics
import sys
from pathlib import Path

import shardline

MODEL = {"model": "dinov2-small", "size": 112, "head_only": True}


def main(images: Path, scratch: Path) -> int:
    def accuracy(name: str, photos: list[Path]) -> float:
        labels = scratch / "labels.csv"
        labels.write_text("path,label\n" + "".join(f"{p},{p.parent.name}\n" for p in photos))
        shutil.rmtree(scratch / name, ignore_errors=True)
        dataset = scratch / name / "dataset"
        shardline.pack(labels, dataset, test=images / "test", as_read=True, progress=False)
        result = shardline.train(dataset, scratch / name, features=scratch / "features", **MODEL)
        return result["metrics"]["test"]["accuracy"]

    scratch.mkdir(parents=True, exist_ok=True)
    classes, gains = [sorted(each.iterdir()) for each in sorted((images / "train").iterdir())], []
    for seed in range(5):
        chance = random.Random(seed)
        first = [photo for photos in classes for photo in chance.sample(photos, 4)]
        pile = [photo for photos in classes for photo in photos if photo not in first]
        start = accuracy("first", first)
        rows = shardline.predict(scratch / "first", pile, pick=100)["predictions"]
        more = [Path(row["path"]) for row in rows], chance.sample(pile, 100)
        gains.append([accuracy("more", first + some) - start for some in more])
        print(
            "From {:.3f}: {:+.3f} picked, {:+.3f} at random".format(start, *gains[-1]), flush=True
        )
    picked, drawn = map(statistics.mean, zip(*gains, strict=True))
    print(f"Mean: {picked:+.3f} picked, {drawn:+.3f} at random")
    return 0 if picked > drawn else 1


if __name__ == "__main__":
    sys.exit(main(*(Path(each).resolve() for each in sys.argv[1:])))
