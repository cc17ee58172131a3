"""What `audit --deep` finds of planted faults, and how its search grows.

    .venv/bin/python -m benchmarks.auditing.deep_audit FLOWERS SCRATCH [PART...]

The parts are labels, copies, outliers and scale. `labels` also runs cleanlab, if it is installed.
Exits with status 1 if a goal is missed.
"""

import argparse
import importlib.util
import multiprocessing
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

import shardline
from shardline._training.features.listing import Labels

PLANTED = 30
COPIES_OF_A_KIND = 40

Edit = Callable[[Image.Image, np.random.Generator], Image.Image]


def audit(rows: list[dict[str, Any]], scratch: Path, name: str) -> dict[str, Any]:
    shardline.pack(rows, scratch / name, overwrite=True, progress=False)
    return shardline.audit(scratch / name, deep=True, features=scratch / "features")


def rows_of(paths: list[Path]) -> list[dict[str, Any]]:
    return [{"path": str(path), "label": path.parent.name} for path in paths]


def labels(photos: list[Path], scratch: Path) -> bool:
    classes = sorted({photo.parent.name for photo in photos})
    ours, theirs = [], []
    for seed in range(5):
        random, rows = np.random.default_rng(seed), rows_of(photos)
        changed = set()
        for i in random.choice(len(rows), PLANTED, replace=False):
            rows[i]["label"] = str(random.choice([c for c in classes if c != rows[i]["label"]]))
            changed.add(photos[i].name)
        suspects = audit(rows, scratch, "labels")["mislabelled"]
        ours.append(sum(Path(row["path"]).name in changed for row in suspects[:PLANTED]))
        if importlib.util.find_spec("cleanlab"):
            theirs.append(len(changed & set(by_cleanlab(scratch)[:PLANTED])))
    print(f"Of {PLANTED} changed labels, the first {PLANTED} suspects hold {ours}")
    print(f"Mean: {statistics.mean(ours)}. cleanlab: {theirs and statistics.mean(theirs)} {theirs}")
    return statistics.mean(ours) >= 24


def by_cleanlab(scratch: Path) -> list[str]:
    """As its guide has it: cross-validated logistic regression, ranked by self-confidence."""
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    splits = shardline.embed(scratch / "labels", scratch / "features")["images"]
    features = np.concatenate([np.load(scratch / f"features/{split}.npy") for split in splits])
    lines = [(scratch / f"features/{split}.csv").read_text().splitlines()[1:] for split in splits]
    paths, names = zip(*(line.rsplit(",", 1) for split in lines for line in split), strict=True)
    given = np.unique(names, return_inverse=True)[1]
    chances = cross_val_predict(
        LogisticRegression(max_iter=1000), features, given, method="predict_proba"
    )
    ranked = find_label_issues(given, chances, return_indices_ranked_by="self_confidence", n_jobs=1)
    return [Path(paths[i]).name for i in ranked]


def cropped(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """To 80% of each side, anywhere."""
    size = np.array(image.size)
    corner = random.uniform(0, 0.2, 2) * size
    return image.crop((*corner, *(corner + 0.8 * size)))


def shifted(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """By 5% to 10% each way, with black coming in."""
    x, y = random.uniform(0.05, 0.1, 2) * random.choice([-1, 1], 2) * image.size
    return image.rotate(0, translate=(x, y))


def watermarked(image: Image.Image, random: np.random.Generator) -> Image.Image:
    marked, font = image.copy(), ImageFont.load_default(image.width // 7)
    place = (image.width / 2, random.uniform(0.3, 0.9) * image.height)
    ImageDraw.Draw(marked, "RGBA").text(place, "STOCK PHOTO", (255, 255, 255, 160), font, "mm")
    return marked


EDITS: dict[str, Edit] = {
    "cropped": cropped,
    "shifted": shifted,
    "turned": lambda image, random: image.rotate(random.choice([-5, 5]), Image.Resampling.BICUBIC),
    "quarter-turned": lambda image, random: image.rotate(random.choice([90, 270]), expand=True),
    "brightened": lambda image, _: ImageEnhance.Brightness(image).enhance(1.4),
    "watermarked": watermarked,
    "bordered": lambda image, _: ImageOps.expand(image, min(image.size) // 12, "white"),
}


def copies(photos: list[Path], scratch: Path) -> bool:
    met = True
    for side in (None, 32):
        random, rows, planted = np.random.default_rng(0), [], {}
        chosen = random.permutation(len(photos))[: COPIES_OF_A_KIND * len(EDITS)].tolist()
        kinds = {i: list(EDITS)[n % len(EDITS)] for n, i in enumerate(chosen)}
        for i, photo in enumerate(photos):
            versions = {photo.name: Image.open(photo).convert("RGB")}
            if i in kinds:
                versions[f"copy-{photo.name}"] = EDITS[kinds[i]](versions[photo.name], random)
                planted[frozenset(versions)] = kinds[i]
            for name, image in versions.items():
                path = scratch / f"images-{side}" / photo.parent.name / name
                path.parent.mkdir(parents=True, exist_ok=True)
                (image.resize((side, side)) if side else image).save(path, quality=85)
                rows += rows_of([path])
        similar = audit(rows, scratch, f"copies-{side}")["similar"]
        found = {frozenset(Path(path).name for path in pair["paths"]) for pair in similar}
        shares = {
            kind: sum(planted.get(pair) == kind for pair in found) / COPIES_OF_A_KIND
            for kind in EDITS
        }
        real = len(found & planted.keys()) / max(len(found), 1)
        print(f"At {side or 'full'} px:", ", ".join(f"{k} {v:.1%}" for k, v in shares.items()))
        print(f"Of {len(found)} pairs, {real:.1%} were planted. Others: {found - planted.keys()}")
        met &= min(*shares.values(), real) >= 0.9
    return met


def outliers(photos: list[Path], scratch: Path) -> bool:
    random, rows = np.random.default_rng(0), rows_of(photos)
    (scratch / "screens").mkdir(exist_ok=True)
    for number in range(10):
        screen = Image.new("RGB", (480, 320), tuple(random.integers(200, 256, 3)))
        draw = ImageDraw.Draw(screen)
        draw.rectangle((0, 0, 480, 28), tuple(random.integers(0, 200, 3)))
        for y in range(40, 310, 18):
            words = (
                "".join(random.choice(list("etaoinshr"), random.integers(2, 9))) for _ in range(9)
            )
            draw.text((int(random.integers(10, 90)), y), " ".join(words), "black", font_size=13)
        screen.save(path := scratch / f"screens/screen-{number}.png")
        rows.append({"path": str(path), "label": rows[int(random.integers(len(photos)))]["label"]})
    found = [Path(row["path"]).name for row in audit(rows, scratch, "outliers")["outliers"]]
    screens = sum(name.startswith("screen-") for name in found)
    print(f"Outliers: {screens} of 10 screenshots, and {len(found) - screens} photos: {found}")
    return screens >= 9


class SyntheticFeatures:
    """Clouds round 1,000 means. Every hundredth image is a noisy copy of the one before."""

    width = 768

    def __init__(self, count: int) -> None:
        self.count = count
        self.labels = Labels(np.zeros(count, np.int32), np.arange(count + 1), 1, False)
        random = np.random.default_rng(0)
        self._means = random.standard_normal((1000, 200), np.float32)
        self._map = random.standard_normal((200, self.width), np.float32)
        self._map *= np.arange(1, 201, dtype=np.float32)[:, None] ** -0.5
        self.seconds = 0.0  # Spent making them.

    def read(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        started, random = time.monotonic(), np.random.default_rng(start)
        points = self._means[random.integers(1000, size=stop - start)]
        points += random.standard_normal(points.shape, np.float32)
        twins = np.flatnonzero(np.arange(start, stop) % 100 == 50)
        twins = twins[twins > 0]
        points[twins] = points[twins - 1] + 0.4 * random.standard_normal((len(twins), 200))
        features = points @ self._map
        self.seconds += time.monotonic() - started
        return features, self.labels.ids[start:stop]


def search(count: int) -> tuple[float, float, float]:
    from shardline._training.audit.neighbours import nearest_pairs

    table, started = SyntheticFeatures(count), time.monotonic()
    first, second = nearest_pairs(table).T
    seconds = time.monotonic() - started - table.seconds
    recall = ((second % 100 == 50) & (second - first == 1)).sum() / (count / 100)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(peak[1]) / 2**20, recall


def scale(*_: object) -> bool:
    results = []
    for count in (100_000, 1_000_000):
        with multiprocessing.get_context("spawn").Pool(1) as process:
            results.append(process.apply(search, (count,)))
        print(
            "{:,} features: {:.1f} s, {:.2f} GiB, {:.1%} of the copies".format(count, *results[-1])
        )
    (few, _, _), (many, peak, _) = results
    print(f"{many / few:.1f}x the time")
    return many <= 15 * few and peak < 4


def main() -> int:
    goals = {goal.__name__: goal for goal in (labels, copies, outliers, scale)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("flowers", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("goals", nargs="*", default=list(goals))
    arguments = parser.parse_args()
    photos = sorted(arguments.flowers.resolve().glob("*/*.jpg"))
    met = [goals[name](photos, arguments.scratch.resolve()) for name in arguments.goals]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
