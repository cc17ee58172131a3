"""Each step that can take long is shown, and measured so that its time left can be told."""

import re

import pytest

from foreign import write_records
from support import archive, class_folders, cli, encode, picture, write

LARGE = encode(picture(0)).ljust(1_000_000, b"\0")


def stages(*arguments, **options):
    """The count that each stage ended at. One that has a total ends when it gets there."""
    said = cli(*arguments, **options).stderr
    return re.findall(r"^(.+): ([\d,]+|[\d.]+ MB) in .+/s", said, re.MULTILINE)


def test_a_small_source_has_only_two_stages_and_an_audit_two(tmp_path):
    source = class_folders(tmp_path / "in", {"a": 3, "b": 3})
    assert stages("pack", source, tmp_path / "ds") == [("Listing", "6"), ("Packing", "6")]
    assert stages("audit", tmp_path / "ds") == [("Looking", "6"), ("Matching", "6")]


def test_many_shards_are_checked_in_a_stage(tmp_path):
    source = class_folders(tmp_path / "in", {"a": 3, "b": 3})
    seen = stages("pack", source, tmp_path / "ds", "--split=train=1", "--shards=100")
    assert seen[-1] == ("Checking shards", "100")


@pytest.mark.parametrize("name", ["photos.tar", "photos.stored.zip"])
def test_a_large_archive_is_read_in_megabytes(tmp_path, name):
    source = archive(tmp_path / name, {f"{'ab'[i % 2]}/{i}.jpg": LARGE for i in range(9)})
    seen = stages("pack", source, tmp_path / "ds", "--dry-run")
    assert seen == [(f"Reading {name}", "9.0 MB"), ("Listing", "9")]


def test_trials_are_counted_and_do_not_read_an_archive_again(tmp_path, strict_gcs):
    rows = "path,one,other\n" + "".join(f"{i}.jpg,a{i % 2},b{i % 3}\n" for i in range(9))
    files = {"labels.csv": rows.encode(), **{f"{i}.jpg": LARGE for i in range(9)}}
    archive(tmp_path / "in/stored.zip", files)
    source = strict_gcs.upload(tmp_path / "in", "in") + "/stored.zip/labels.csv"
    cli("pack", source, tmp_path / "ds", "--label-column=one", "--dry-run")
    for_one_reading, strict_gcs.server.bytes_served = strict_gcs.server.bytes_served, 0
    seen = stages("pack", source, tmp_path / "ds", status=1)
    assert seen == [("Reading stored.zip", "9.0 MB"), ("Trying other ways to read it", "2")]
    assert strict_gcs.server.bytes_served < 1.5 * for_one_reading


def test_a_large_label_file_is_read_in_megabytes(tmp_path):
    rows = "path,label,note\n"
    for path in sorted(class_folders(tmp_path / "in", {"a": 9, "b": 9}).glob("*/*")):
        rows += f"{path.parent.name}/{path.name},{path.parent.name},{'x' * 500_000}\n"
    labels = write(tmp_path / "in/labels.csv", rows.encode())
    seen = stages("pack", labels, tmp_path / "ds", "--dry-run")
    assert seen == [("Reading labels.csv", "9.0 MB"), ("Listing", "18")]


def test_large_shards_from_elsewhere_are_listed_in_megabytes(tmp_path):
    write_records(tmp_path / "a.tfrecord", [{"image": LARGE, "label": i % 2} for i in range(9)])
    samples = {
        f"{i}.{end}": body
        for i in range(9)
        for end, body in [("jpg", LARGE), ("cls", b"%d" % (i % 2))]
    }
    for source in (tmp_path / "a.tfrecord", archive(tmp_path / "a.tar", samples)):
        assert stages("pack", source, tmp_path / "ds", "--dry-run") == [("Listing", "9.0 MB")]
