"""`shardline run` with no flags on several kinds of image, beside another build.

    .venv/bin/python -m benchmarks.training.default_model SETS [NAME...] [--against PROGRAM]

SETS has a folder for each set, with train/, validation/ and test/ in it. Times are those of whole
processes, from a folder of images to an exported model, with the weights already downloaded. With
--against, it exits with status 1 if a goal is missed.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from shardline._training.evaluation.metrics import interval

OURS = Path(sys.executable).with_name("shardline")


class Run(NamedTuple):
    accuracy: float  # Over the whole test split, as it is published.
    images: int
    seconds: float
    cpu_seconds: float


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(program: Path, images: Path, *flags: str) -> tuple[Run, dict]:
    started, used = time.monotonic(), cpu_seconds()
    with tempfile.TemporaryDirectory() as output:
        command = [program, "run", images, output, "--json", *flags]
        result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    test = result["metrics"]["test"].get("all", result["metrics"]["test"])
    times = time.monotonic() - started, cpu_seconds() - used
    return Run(test["accuracy"], test["count"], *times), result


def as_text(run: Run) -> str:
    return f"{run.accuracy:.3f} in {run.seconds:.0f} s, {run.cpu_seconds:.0f} s of CPU"


def recipe_of(result: dict) -> str:
    return [tried["recipe"] for tried in result["search"] if tried["taken"]][-1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sets", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--against", type=Path, help="another shardline program")
    arguments = parser.parse_args()
    errors, costs, is_never_worse = [], [], True
    for name in arguments.names or sorted(path.name for path in arguments.sets.iterdir()):
        ours, result = run(OURS, arguments.sets / name)
        seen = result["metrics"]["test"]["seen"]
        print(f"{name}: {as_text(ours)}; {recipe_of(result)}; {seen} seen", flush=True)
        if not arguments.against:
            continue
        theirs, _ = run(arguments.against, arguments.sets / name)
        print(f"  against {as_text(theirs)}", flush=True)
        if min(ours.accuracy, theirs.accuracy) <= 0.99:
            errors.append(max(1 - ours.accuracy, 0.5 / ours.images) / (1 - theirs.accuracy))
        costs.append(ours.cpu_seconds / theirs.cpu_seconds)
        is_never_worse &= interval(ours.accuracy, ours.images)[1] >= theirs.accuracy
    if not costs:
        return 0
    error, cost = statistics.geometric_mean(errors or [1]), statistics.geometric_mean(costs)
    print(f"{error:.2f}x the error, for {cost:.2f}x the CPU time, and at most {max(costs):.2f}x")
    return 0 if error <= 0.5 and cost <= 1.5 and max(costs) <= 4 and is_never_worse else 1


if __name__ == "__main__":
    sys.exit(main())
