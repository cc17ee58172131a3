"""Times every local command through the shell, Python and C++, on a small and a large source.

    .venv/bin/python -m benchmarks.interfaces.commands SMALL LARGE

Both have class folders. The shell's times are of whole processes. Python's
and C++'s are of the call alone. Commands that run a network take the small source only.
"""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import ROOT
from benchmarks.interfaces.release import timed
from benchmarks.training.default_model import OURS

import shardline

ENGINE = ROOT / "build/benchmarks/engine_benchmark"
SHORT_SECONDS = 2


def median_of(work: Callable[[], float]) -> str:
    seconds = [work()]
    if seconds[0] < SHORT_SECONDS:
        seconds = [work() for _ in range(5)]
    return f"{statistics.median(seconds):.2f}"


def row(name: str, source: Path, *paths: Path, made: Path | None = None, **flags: object) -> None:
    """What is `made` is deleted before each turn."""

    def afresh(work: Callable[[], object]) -> Callable[[], float]:
        def turn() -> float:
            if made:
                shutil.rmtree(made, ignore_errors=True)
            started = time.monotonic()
            reported = work()
            return reported if isinstance(reported, float) else time.monotonic() - started

        return turn

    def in_python() -> object:
        if name == "load":
            return sum(1 for _ in shardline.open(paths[0]).batches("train", 64, 224))
        return getattr(shardline, name)(*paths, **flags)

    def in_engine() -> float:
        return float(subprocess.check_output([ENGINE, name, source, paths[-1]]))

    spelt = [f"--{flag}={value}" for flag, value in flags.items()]
    cells = [
        median_of(afresh(lambda: timed(OURS, name, *paths, *spelt))) if name != "load" else "",
        median_of(afresh(in_python)),
        median_of(afresh(in_engine)) if name in ("pack", "verify", "audit", "load") else "",
    ]
    print(f"| `{name}` | {len(list(source.glob('*/*'))):,} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("small", type=Path)
    parser.add_argument("large", type=Path)
    arguments = parser.parse_args()
    small, large = arguments.small.resolve(), arguments.large.resolve()
    print("| Command | Images | Shell | Python | C++ |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        dataset, out, other = (Path(folder, name) for name in ("dataset", "out", "other"))
        for source in (large, small):
            row("pack", source, source, dataset, made=dataset)
            for name in ("inspect", "verify", "audit", "load", "advise"):
                row(name, source, dataset)
        row("embed", small, dataset, other, made=other)
        row("train", small, dataset, other, made=other, size=112)
        row("run", small, small, out, made=out, size=112)
        row("predict", small, out, small)
        row("evaluate", small, out, dataset)
        row("compare", small, out, other)
        row("export", small, out, Path(folder, "model.onnx"))


if __name__ == "__main__":
    main()
