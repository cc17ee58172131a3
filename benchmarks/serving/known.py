"""How many images each set's default model knows: of its own test split, and of the other sets'.

    .venv/bin/python -m benchmarks.serving.known SETS SCRATCH NAME...

The last set is then trained again without a fifth of its classes. Runs in SCRATCH are reused.
"""

import sys
from pathlib import Path

import numpy as np

import shardline

MOST_FOREIGN = 500


def answers(model: Path, images: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    """Whether each is known, and its highest probability."""
    rows = shardline.predict(model, images)["predictions"]
    return np.array([row["known"] for row in rows]), np.array([row["probability"] for row in rows])


def main(sets: Path, scratch: Path, *names: str) -> int:
    tests, is_met = {name: sorted((sets / name / "test").glob("*/*")) for name in names}, True
    for name in names:
        shardline.run(sets / name, scratch / name)
        for other, images in tests.items():
            some = images if other == name else images[:: -(-len(images) // MOST_FOREIGN)]
            known = answers(scratch / name, some)[0].mean()
            print(f"{name} knows {known:.1%} of {len(some):,} of {other}", flush=True)
            is_met &= known >= 0.95 if other == name else known <= 0.05

    name = names[-1]
    left_out = sorted({image.parent.name for image in tests[name]})[::5]
    fewer = scratch / f"{name}-fewer"
    shardline.run(sets / name, fewer, ignore=[f"*/{each}/*" for each in left_out], size=112)
    known, probability = answers(fewer, tests[name])
    is_new = np.array([image.parent.name in left_out for image in tests[name]])
    least = np.quantile(probability[~is_new], 1 - known[~is_new].mean())
    print(
        f"Keeping {known[~is_new].mean():.1%} of the other classes, known catches "
        f"{1 - known[is_new].mean():.1%} of the {is_new.sum()} images of {len(left_out)} new ones, "
        f"and a threshold on probability {np.mean(probability[is_new] < least):.1%}"
    )
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:]))
