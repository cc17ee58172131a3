"""Times Shardline against its peers, prints Markdown tables and draws a chart.

    benchmarks/setup
    .venv/bin/python -m benchmarks.speed FLOWERS

Each table's rates come from one run, in which the contenders take turns on the same cores, with
their files in the page cache. The results file keeps the latest run of each table, so the tables
may be run one at a time. Without FLOWERS, it is printed and drawn again.
"""

import argparse
import fnmatch
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

from . import chart, loading, markdown, packing, results
from .bench import Bench
from .contenders.common import CORES
from .corpora import Corpora, build_id
from .results import Table
from .timing import ROOT, BenchmarkError

TABLES: dict[str, tuple[str, Callable[[Bench], Table]]] = {
    "flowers": ("Training batches, flowers", loading.flowers),
    "flowers-256": ("Training batches, flowers packed at 256 px", loading.flowers_256),
    "large": ("Training batches, large photos", loading.large),
    "lossless": ("Training batches, flowers as PNGs", loading.lossless),
    "tiny": ("Training batches, flowers at 32 px", loading.tiny),
    "release": ("Against Shardline 0.2.0, flowers", loading.release),
    "release-256": ("Against Shardline 0.2.0, flowers packed at 256 px", loading.release_256),
    "policy": ("TrivialAugment and erasing, flowers", loading.policy),
    "progressive": ("Progressive JPEGs, flowers", loading.progressive),
    "light": ("Batches with `light` augmentation, flowers", loading.light),
    "evaluation": ("Evaluation batches, flowers", loading.evaluation),
    "tf-engine": ("The `tf` engine against antialiased tf.data, flowers", loading.tf_engine),
    "files": ("Shards or a file per image, on disk", loading.files),
    "bucket": ("Shards or an object per image, in a slow bucket", loading.bucket),
    "threads-load": ("Training batches by threads, flowers", loading.threads),
    "threads-pack": ("`pack --resize 160` by threads, flowers", packing.threads),
    "pack-flowers": ("`pack`, flowers", packing.check_flowers),
    "pack-large": ("`pack`, large photos", packing.check_large),
    "pack-disk": ("`pack` to a disk, flowers", packing.check_on_disk),
    "pack-png": ("`pack --format png`, flowers as PNGs", packing.check_png),
    "resize-flowers": ("`pack --resize 160`, flowers", packing.resize_flowers),
    "resize-large": ("`pack --resize 256`, large photos", packing.resize_large),
    "beam-flowers": ("`pack --resize 160` on Beam, flowers", packing.beam_flowers),
    "beam-large": ("`pack --resize 256` on Beam, large photos", packing.beam_large),
    "verify": ("`verify`", packing.verify),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.speed",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("flowers", nargs="?", type=Path, metavar="FLOWERS", help="class folders of JPEG photos")
    add("--only", default="*", help=f"names or patterns, with commas: {', '.join(TABLES)}")
    add("--work", type=Path, default=ROOT / "build/speed", help="keeps corpora (2 GB) and peers")
    add("--json", type=Path, help="default: WORK/results.json, or trial.json for a trial")
    add("--chart", type=Path, help="an SVG file; default: beside the JSON")
    add("--rounds", type=int, help="default: 5, or 1 with --quick")
    trial = parser.add_argument_group("trials").add_argument
    trial("--quick", action="store_true", help="short turns and small jobs, to see that it works")
    trial("--variants", action="store_true", help="also time the peers' slower settings")
    trial("--no-peers", action="store_true", help="time Shardline alone")
    arguments = parser.parse_args()

    patterns = [pattern.strip() for pattern in arguments.only.split(",")]
    for pattern in patterns:
        if not fnmatch.filter(TABLES, pattern):
            parser.error(f"no table is named {pattern}; choose from {', '.join(TABLES)}")
    arguments.only = [name for name in TABLES if any(fnmatch.fnmatch(name, p) for p in patterns)]
    if arguments.rounds is None:
        arguments.rounds = 1 if arguments.quick else 5
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    is_trial = arguments.quick or arguments.variants or arguments.no_peers or arguments.rounds < 5
    arguments.json = arguments.json or arguments.work / f"{'trial' if is_trial else 'results'}.json"
    arguments.chart = arguments.chart or arguments.json.with_suffix(".svg")
    if not arguments.flowers and not arguments.json.exists():
        parser.error(f"give FLOWERS to measure; there is no {arguments.json} to show")
    return arguments


def describe_setting(bench: Bench) -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return (
        f"Medians of {bench.rounds}{' quick' if bench.quick else ''} on {CORES} cores of "
        f"{model[1] if model else os.uname().machine}, build {build_id()}"
    )


def main() -> None:
    arguments = parse_arguments()
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="2", CUDA_VISIBLE_DEVICES="", NO_GCE_CHECK="true")
    work = arguments.work.resolve()
    bench = Bench(
        Corpora(arguments.flowers, work),
        work,
        arguments.rounds,
        arguments.quick,
        arguments.variants,
        arguments.no_peers,
    )
    tables = results.load(arguments.json) if arguments.json.exists() else {}
    for path in (arguments.json, arguments.chart):
        path.parent.mkdir(parents=True, exist_ok=True)

    for name in arguments.only:
        if arguments.flowers:
            start = time.perf_counter()
            title, compare = TABLES[name]
            table = tables[name] = compare(bench)
            table.title, table.setting = title, describe_setting(bench)
            results.save(tables, arguments.json)
            print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
        if name in tables:
            print(markdown.details(name, tables[name]), flush=True)
    print(markdown.summary({name: tables[name] for name in arguments.only if name in tables}))
    if svg := chart.draw(tables):
        arguments.chart.write_text(svg, encoding="utf-8")
        print(f"Drew {arguments.chart}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
