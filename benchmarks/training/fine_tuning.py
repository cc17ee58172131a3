"""The default fine-tuning, beside ten epochs of the whole of the same network.

    .venv/bin/python -m benchmarks.training.fine_tuning SET... [--subset SHARE]

Each SET has train/, validation/ and test/ in it. It exits with status 1 if the default takes over
half the time, or is less accurate beyond its interval.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.training.default_model import OURS, as_text, run

from shardline._training.evaluation.metrics import interval


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--subset", default="1", help="the share of the training images")
    arguments = parser.parse_args()
    network, is_met = ("--model=dinov2-small", "--size=112", f"--subset={arguments.subset}"), True
    for images in arguments.sets:
        ours, result = run(OURS, images, *network, "--epochs=5", "--keep-head")
        usual, _ = run(OURS, images, *network, "--epochs=10", "--tune=1")
        print(f"{images.name}: {as_text(ours)}; epoch {result['exported_epoch']} was exported")
        print(f"  against {as_text(usual)}: {ours.seconds / usual.seconds:.2f}x", flush=True)
        is_met &= ours.seconds <= usual.seconds / 2
        is_met &= interval(ours.accuracy, ours.images)[1] >= usual.accuracy
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
