"""What one `run` was told about its images holds for the next."""

import shutil
from pathlib import Path

import pytest

from shardline._vertex.submit import make_plan
from support import attempt, class_folders, cli, contents_of, encode, picture, write
from trainer import describe, mark_finished

GROUPS = r"/(\d{3})\d\.jpg"


@pytest.fixture
def photos(tmp_path):
    return class_folders(tmp_path / "photos", {"cat": 30, "dog": 30}, size=(16, 16))


@pytest.fixture
def corrections(tmp_path):
    drop = write(tmp_path / "drop.txt", b"cat/0001.jpg\n")
    labels = write(tmp_path / "new.csv", b"path,label\ncat/0002.jpg,dog\n")
    return ["--exclude", drop, "--relabel", labels, "--group-by-path", GROUPS, "--ignore=*/0003*"]


def packed_by(*arguments):
    """The dataset that `run` packs. It trains nothing."""
    return Path(describe("run", *arguments)["pack"]["dataset"])


def add_photo(photos, name="dog/0990.jpg"):
    write(photos / name, encode(picture(99)))


def test_a_plain_run_keeps_the_corrections(photos, corrections, tmp_path):
    out = tmp_path / "out"
    first = packed_by(photos, out, *corrections, "--seed=3", "--split=train=0.5,test=0.5")
    before = contents_of(first)
    assert not {"cat/0001.jpg", "cat/0003.jpg"} & before.keys()
    assert before["cat/0002.jpg"][1] == "dog"
    assert packed_by(photos, out) == first
    for week in (2, 3):
        add_photo(photos, f"dog/09{week}0.jpg")
        dataset = packed_by(photos, out)
        assert dataset == out / f"run-000{week}/dataset"
        assert {k: v for k, v in contents_of(dataset).items() if "/09" not in k} == before


def test_they_are_read_from_a_plan_and_outlast_the_dataset(photos, corrections, tmp_path):
    out = tmp_path / "out"
    cli("pack", photos, out / "dataset", *corrections)  # All that an earlier release left.
    before = contents_of(out / "dataset")
    assert packed_by(photos, out) == out / "dataset"
    mark_finished(out)
    shutil.rmtree(out / "dataset")
    assert contents_of(packed_by(photos, out)) == before


def test_forgetting_drops_one_for_good(photos, corrections, tmp_path):
    out = tmp_path / "out"
    packed_by(photos, out, *corrections)
    second = packed_by(photos, out, "--forget=exclude", "--ignore=*/0004*")
    contents = contents_of(second)
    assert "cat/0001.jpg" in contents
    assert not {"cat/0003.jpg", "cat/0004.jpg"} & contents.keys()
    assert contents["cat/0002.jpg"][1] == "dog"
    assert packed_by(photos, out) == second
    assert len(contents_of(packed_by(photos, out, "--forget=all"))) == 60
    assert "--forget epochs" in cli("run", photos, out, "--forget=epochs", status=2).stderr


def test_a_kept_file_that_is_gone_stops_with_a_way_forward(photos, corrections, tmp_path):
    out = tmp_path / "out"
    packed_by(photos, out, *corrections)
    (photos / "cat/0001.jpg").unlink()
    (tmp_path / "drop.txt").unlink()
    stopped = attempt("run", photos, out)
    assert "drop.txt does not exist" in stopped["error"]
    assert packed_by(*stopped["try"][0][1:]) == packed_by(photos, out) == out / "dataset"


def test_another_file_must_not_undo_the_last_one(photos, corrections, tmp_path):
    out = tmp_path / "out"
    packed_by(photos, out, *corrections)
    other = write(tmp_path / "other.txt", b"dog/0001.jpg\n")
    stopped = attempt("run", photos, out, "--exclude", other)
    assert "line 1 names cat/0001.jpg" in stopped["error"]
    assert "cat/0001.jpg" in contents_of(packed_by(*stopped["try"][0][1:]))
    both = write(tmp_path / "both.txt", b"dog/0001.jpg\ncat/0001.jpg\n")
    assert "cat/0001.jpg" not in contents_of(packed_by(photos, out, "--exclude", both))
    both.unlink()
    assert "both.txt, which is gone" in attempt("run", photos, out, "--exclude", other)["error"]


def cloud_plan(*arguments):
    return make_plan(describe("run", *arguments), quota={}).json["run"]


def test_the_cloud_keeps_them_too(photos, strict_gcs, tmp_path):
    source, out = strict_gcs.upload(photos, "raw"), strict_gcs / "out"
    write(tmp_path / "lists/drop.txt", b"cat/0001.jpg\n")
    drop = f"{strict_gcs.upload(tmp_path / 'lists', 'lists')}/drop.txt"
    cli("pack", source, f"{out}/dataset", "--exclude", drop, "--group-by-path", GROUPS)
    cloud = ("--project=p", "--region=us-central1", "--accelerator=cpu", "--resize=keep")
    planned = cloud_plan(source, out, *cloud)
    assert (planned["number"], planned["packed"]) == (1, True)
    planned = cloud_plan(source, out, *cloud, "--forget=group-by-path")
    assert (planned["number"], planned["options"]["exclude"]) == (2, drop)
