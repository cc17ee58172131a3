"""Datasets at the ends of the range, through every command that reads them."""

import subprocess
import sys

import pytest

from support import class_folders, cli, cli_json, encode, picture, write
from trainer import SMOOTH, run

COUNT_AN_EPOCH = """
import sys, shardline
batches = shardline.open(sys.argv[1]).batches("train", 64, 8)
print(len({number for batch in batches for number in batch.ids[batch.mask]}))
"""

FEW_FILES = ["--nofile=256"]


def read_every_way(dataset, records):
    assert cli_json("verify", dataset, "--decode", limits=FEW_FILES)["records"] == records
    page = dataset.with_name("audit.html")
    assert cli_json("audit", dataset, "--html", page, limits=FEW_FILES)["records"] == records
    command = ["prlimit", *FEW_FILES, sys.executable, "-c", COUNT_AN_EPOCH, dataset]
    assert int(subprocess.check_output(command)) == records


def linked_photos(root, count, classes):
    photos = [write(root.with_name(f"{i}.jpg"), encode(picture(i, (8, 8)))) for i in range(50)]
    for i in range(count):
        folder = root / f"class {i % classes}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{i}.jpg").hardlink_to(photos[i % len(photos)])
    return root


@pytest.mark.parametrize("count", [1, 12])
def test_one_class_and_one_image(tmp_path, count):
    source = class_folders(tmp_path / "in", {"only": count})
    cli("pack", source, tmp_path / "ds", "--split=train=1")
    read_every_way(tmp_path / "ds", count)
    refusal = cli("train", tmp_path / "ds", tmp_path / "out", status=1).stderr
    assert "has one class, so there is nothing to tell apart" in refusal


def test_twenty_thousand_classes(tmp_path):
    source = linked_photos(tmp_path / "in", 20_000, 20_000)
    assert (
        len(cli_json("pack", source, tmp_path / "ds", "--split=train=1", "--as-read")["classes"])
        == 20_000
    )
    read_every_way(tmp_path / "ds", 20_000)

    # Evaluating costs images times classes, so this trains on a few under all the names.
    few = linked_photos(tmp_path / "few", 500, 500)
    names = write(tmp_path / "names", "\n".join(path.name for path in source.iterdir()).encode())
    cli("pack", few, tmp_path / "few-ds", "--split=train=1", "--classes", names, "--as-read")
    result = run("train", tmp_path / "few-ds", tmp_path / "out", *SMOOTH, "--epochs=1")
    assert len(result["metrics"]["train"]["per_class"]) == 20_000
    assert (tmp_path / "out/report.html").stat().st_size < 10_000_000


def test_five_thousand_shards_with_256_open_files(tmp_path):
    source = linked_photos(tmp_path / "in", 6000, 3)
    flags = ("--split=train=1", "--shards=5000")
    report = cli_json("pack", source, tmp_path / "ds", *flags, limits=FEW_FILES)
    assert report["splits"]["train"]["shards"] == 5000
    read_every_way(tmp_path / "ds", 6000)
    assert cli_json("inspect", tmp_path / "ds/*.tfrecord", limits=FEW_FILES)["records"] == 6000
