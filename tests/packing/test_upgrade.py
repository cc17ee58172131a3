"""Packing on from what another release left: resuming it, reusing it, and its next run."""

import os

import pytest

import shardline
from support import class_folders, cli, cli_json, encode, files_of, picture, rejections, write
from trainer import describe, mark_finished

FLAGS = ("--split=train=1", "--shards=3")


def credit(dataset, release):
    """Makes it that release's work. A fixture would not do: its codecs may not be this system's."""
    for path in [dataset / "manifest.json", *dataset.glob("sources/*.receipt.json")]:
        text = path.read_text()
        assert f"shardline {shardline.__version__}," in text
        path.write_text(
            text.replace(f"shardline {shardline.__version__},", f"shardline {release},")
        )


def shard_times(dataset):
    return [path.stat().st_mtime_ns for path in sorted(dataset.glob("*.tfrecord"))]


@pytest.fixture
def source(tmp_path):
    return class_folders(tmp_path / "in", {"cat": 10, "dog": 10})


@pytest.fixture
def first_releases(source, tmp_path):
    """A dataset by 0.1.0, which could not read the source's PPM file."""
    dataset, ppm = tmp_path / "ds", encode(picture(0), "PPM")
    path = write(source / "cat/portable.ppm", b"?" * len(ppm))
    listed = path.stat()
    cli("pack", source, dataset, *FLAGS)
    assert rejections(dataset) == {"cat/portable.ppm": "not_an_image"}
    os.utime(write(path, ppm), ns=(listed.st_atime_ns, listed.st_mtime_ns))
    credit(dataset, "0.1.0")
    return dataset


def test_resuming_keeps_all_but_the_shard_with_a_format_that_is_read_now(source, first_releases):
    (first_releases / "manifest.json").unlink()
    before = shard_times(first_releases)
    assert cli_json("pack", source, first_releases, *FLAGS)["packed"] == 21
    assert len(set(before) & set(shard_times(first_releases))) == 2
    cli("pack", source, fresh := first_releases.with_name("fresh"), *FLAGS)
    assert files_of(first_releases) == files_of(fresh)


def test_reuse_takes_every_record_and_tries_that_format_again(source, first_releases, tmp_path):
    report = cli_json("pack", source, tmp_path / "new", *FLAGS, "--reuse", first_releases)
    assert (report["reused"], report["packed"]) == (20, 21)


@pytest.mark.parametrize("release", ["0.0.9", "10.0.0"])
def test_nothing_is_reused_from_a_release_that_may_store_other_pictures(source, tmp_path, release):
    cli("pack", source, tmp_path / "ds", *FLAGS)
    credit(tmp_path / "ds", release)
    report = cli_json("pack", source, tmp_path / "new", *FLAGS, "--reuse", tmp_path / "ds")
    assert report["reused"] == 0
    assert f"another build packed it (shardline {release}," in report["warnings"][-1]


def test_a_weekly_run_goes_on_from_the_first_releases_output(source, tmp_path):
    out = tmp_path / "out"
    cli("pack", source, out / "dataset", *FLAGS)
    credit(out / "dataset", "0.1.0")
    mark_finished(out)

    job = describe("run", source, out, *FLAGS)
    assert (job["request"]["output"], job["pack"]["up_to_date"]) == (str(out), True)

    write(source / "cat/new.jpg", encode(picture(0)))
    job = describe("run", source, out, *FLAGS)
    assert (job["request"]["output"], job["pack"]["reused"]) == (str(out / "run-0002"), 20)
    assert job["request"]["previous"] == str(out)
