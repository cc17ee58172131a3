"""Packing from zip and tar files, against the folder that they unpack to.

    .venv/bin/python -m benchmarks.packing.archives flower_photos/ /dev/shm

Exits with status 1 if an archive that is not compressed takes over 1.3 times as long.
"""

import argparse
import shutil
import statistics
import sys
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

import shardline

COPIES = 8
TURNS = 7


def make_sources(photos: Path, work: Path) -> dict[str, Path]:
    folder = work / "folder"
    for photo in photos.glob("*/*.jpg"):
        (folder / photo.parent.name).mkdir(parents=True, exist_ok=True)
        for copy in range(COPIES):
            shutil.copyfile(photo, folder / photo.parent.name / f"{copy}-{photo.name}")
    sources = {"folder": folder}
    files = {str(path.relative_to(folder)): path for path in sorted(folder.glob("*/*"))}
    for name, mode in {"tar": "w", "tar.gz": "w:gz"}.items():
        sources[name] = work / f"photos.{name}"
        with tarfile.open(sources[name], mode) as tar:
            for member, path in files.items():
                tar.add(path, member)
    for name, method in {"stored.zip": zipfile.ZIP_STORED, "zip": zipfile.ZIP_DEFLATED}.items():
        sources[name] = work / f"photos.{name}"
        with zipfile.ZipFile(sources[name], "w", method) as archive:
            for member, path in files.items():
                archive.write(path, member)
    return sources


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("photos", type=Path, help="a folder of JPEGs for each class")
    parser.add_argument("work", type=Path, help="a folder with room for 50 times the photos")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.work) as scratch:
        sources, dataset = make_sources(arguments.photos, Path(scratch)), Path(scratch, "dataset")
        seconds: dict[str, list[float]] = {name: [] for name in sources}
        for _ in range(TURNS):
            for name, source in sources.items():
                started = time.monotonic()
                shardline.pack(source, dataset, progress=False)
                seconds[name].append(time.monotonic() - started)
                shutil.rmtree(dataset)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, median in medians.items():
        print(f"{name:<12}{median:6.2f} s{median / medians['folder']:6.2f}x")
    return int(max(medians["tar"], medians["stored.zip"]) > 1.3 * medians["folder"])


if __name__ == "__main__":
    sys.exit(main())
