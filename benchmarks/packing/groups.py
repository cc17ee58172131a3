"""Times `pack` on a label file that names its splits, with and without --group-by.

.venv/bin/python -m benchmarks.packing.groups
"""

import resource
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from support import ROOT, cli, encode, picture, write

GROUPS = 30_000
SHARDS = 200
ROUNDS = 5
MOST_ADDED = 0.3


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        source, dataset = Path(folder, "in"), Path(folder, "dataset")
        photo = encode(picture(0))
        rows = ["path,label,split,patient"]
        for i in range(GROUPS):
            write(source / f"{i}.jpg", photo)
            rows.append(f"{i}.jpg,{'ab'[i % 2]},{'train' if i % 5 else 'test'},patient-{i}")
        labels = write(source / "labels.csv", "\n".join(rows).encode())

        def pack(*flags: str) -> tuple[float, float]:
            shutil.rmtree(dataset, ignore_errors=True)
            wall, cpu = time.perf_counter(), cpu_seconds()
            cli("pack", labels, dataset, "--shards", SHARDS // 2, *flags)
            return time.perf_counter() - wall, cpu_seconds() - cpu

        rounds = [(*pack(), *pack("--group-by", "patient")) for _ in range(ROUNDS)]
    plain, plain_cpu, grouped, grouped_cpu = map(statistics.median, zip(*rounds, strict=True))
    print(f"{GROUPS:,} groups, {SHARDS} shards: {plain:.2f} s, and {grouped:.2f} s with --group-by")
    print(f"Ratio: {grouped / plain:.2f}, or {grouped_cpu / plain_cpu:.2f} in CPU time")
    if grouped / plain > 1 + MOST_ADDED:
        raise SystemExit(f"error: --group-by adds over {MOST_ADDED:.0%}")


if __name__ == "__main__":
    main()
