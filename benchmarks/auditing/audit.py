"""Plants copies among photos, and sees what `audit` and cleanvision find, and how fast.

benchmarks/setup
.venv/bin/python -m benchmarks.auditing.audit FLOWERS
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from support import ROOT, cli_json, plant_copies

ROUNDS = 5
COPIED_EVERY = 3
# It times itself, so its start-up is left out, and looks for nothing but duplicates.
CLEANVISION = """
import json, sys, time
from cleanvision import Imagelab
start = time.perf_counter()
lab = Imagelab(data_path=sys.argv[1], verbose=False)
kinds = ("exact_duplicates", "near_duplicates")
lab.find_issues({kind: {} for kind in kinds}, n_jobs=int(sys.argv[2]), verbose=False)
groups = [group for kind in kinds for group in lab.info[kind]["sets"]]
print(json.dumps([time.perf_counter() - start, groups]))
"""

Groups = list[set[Path]]


def by_shardline(source: Path, dataset: Path) -> tuple[dict[str, float], Groups]:
    shutil.rmtree(dataset, ignore_errors=True)
    start = time.perf_counter()
    cli_json("pack", source, dataset)
    packed = time.perf_counter()
    groups = cli_json("audit", dataset)["duplicates"]
    end = time.perf_counter()
    seconds = {"audit": end - packed, "pack and audit": end - start}
    return seconds, [{source / path for path in group["paths"]} for group in groups]


def by_cleanvision(source: Path, python: Path) -> tuple[dict[str, float], Groups]:
    command = [python, "-c", CLEANVISION, source, str(len(os.sched_getaffinity(0)))]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    seconds, groups = json.loads(output.splitlines()[-1])
    return {"cleanvision": seconds}, [set(map(Path, group)) for group in groups]


def report(
    name: str, groups: Groups, photos: list[Path], copies: dict[Path, dict[str, Path]]
) -> None:
    linked = {photo: set().union(*(g for g in groups if photo in g)) for photo in photos}
    found = {
        kind: statistics.mean(planted[kind] in linked[photo] for photo, planted in copies.items())
        for kind in next(iter(copies.values()))
    }
    strays = [p for p in photos if linked[p] - {p, *copies.get(p, {}).values()}]
    shares = ", ".join(f"{kind} {share:.1%}" for kind, share in found.items())
    print(f"{name} finds: {shares}; groups {len(strays)} of {len(photos)} with another photo")
    for photo in strays:
        print(f"  {photo.parent.name}/{photo.name}")


def compare(flowers: Path, python: Path, scratch: Path) -> None:
    source = Path(shutil.copytree(flowers, scratch / "photos", copy_function=shutil.copyfile))
    photos = sorted(source.glob("*/*.jpg"))
    copies = {photo: plant_copies(photo, photo.parent) for photo in photos[::COPIED_EVERY]}
    times: dict[str, list[float]] = {}
    for _ in range(ROUNDS):
        our_seconds, ours = by_shardline(source, scratch / "dataset")
        their_seconds, theirs = by_cleanvision(source, python)
        for name, seconds in (our_seconds | their_seconds).items():
            times.setdefault(name, []).append(seconds)
    print(f"{len(photos)} photos, and five copies each of {len(copies)}")
    report("Shardline", ours, photos, copies)
    report("cleanvision", theirs, photos, copies)
    medians = {name: statistics.median(each) for name, each in times.items()}
    for name, seconds in medians.items():
        print(f"{name}: {seconds:.2f} s, {medians['cleanvision'] / seconds:.1f}x")


def match(count: int) -> None:
    command = [ROOT / "build/benchmarks/match_benchmark", str(count)]
    runs = [subprocess.check_output(command).split() for _ in range(ROUNDS)]
    seconds = statistics.median(float(run[0]) for run in runs)
    groups, planted = map(int, runs[0][1:])
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"Matching {count:,}: {seconds:.2f} s, {peak:.0f} MiB, {groups} of {planted} groups")


def recognise(count: int) -> None:
    command = ["time", "-f", "%M", ROOT / "build/benchmarks/seen_benchmark", str(count)]
    ended = subprocess.run(command, capture_output=True, check=True, text=True)
    seconds, found, mistaken, each = ended.stdout.split()
    print(
        f"Recognising among {count:,}: {float(seconds):.1f} s, {int(ended.stderr) / 1024:.0f} MiB, "
        f"{found} of {each} copies, and {mistaken} of {each} others"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flowers", type=Path, help="class folders of JPEG photos")
    parser.add_argument("--peers", type=Path, default=ROOT / "build/speed/peers/bin/python")
    arguments = parser.parse_args()
    for count in (100_000, 1_000_000):
        match(count)
    for count in (100_000, 1_000_000):
        recognise(count)
    with tempfile.TemporaryDirectory() as scratch:
        compare(arguments.flowers, arguments.peers, Path(scratch))


if __name__ == "__main__":
    main()
