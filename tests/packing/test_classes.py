"""A class cannot vanish: it gets a training image, or `pack` stops."""

import json
from collections import Counter

import pytest

from support import (
    attempt,
    class_folders,
    cli,
    cli_json,
    contents_of,
    encode,
    files_of,
    picture,
    write,
)

RARE = {f"rare{i:02}": 1 for i in range(20)}
HALF = "--split=train=0.4,validation=0.3,test=0.3"
FAILED = b"<!doctype html><html><title>404</title></html>"


def folders(root, counts):
    return class_folders(root, counts, size=(16, 16))


def untrained(report):
    counts = report["splits"]["train"]["class_counts"]
    return [name for name, count in zip(report["classes"], counts, strict=True) if count == 0]


def splits_of(dataset):
    return {name: split for name, (split, *_) in contents_of(dataset).items()}


def test_only_the_images_that_a_class_needs_move(tmp_path):
    source = folders(tmp_path / "in", {"cat": 30, "dog": 30})
    cli("pack", source, tmp_path / "common", HALF)
    folders(source, {"cat": 0, "dog": 0, **RARE})
    planned = cli_json("pack", source, tmp_path / "1", HALF, "--dry-run")
    for threads in (1, 8):
        report = cli_json("pack", source, tmp_path / str(threads), HALF, "--threads", threads)
    assert untrained(report) == []
    assert splits_of(tmp_path / "common").items() <= splits_of(tmp_path / "1").items()
    assert files_of(tmp_path / "1") == files_of(tmp_path / "8")
    assert Counter(splits_of(tmp_path / "1").values()) == {
        name: split["records"] for name, split in planned["splits"].items()
    }


def test_a_group_moves_whole(tmp_path):
    source = folders(tmp_path / "in", dict.fromkeys(RARE, 3))
    report = cli_json("pack", source, tmp_path / "ds", HALF, "--group-by-path", r"rare\d+")
    assert report["splits"]["train"]["class_counts"] == [3] * 20


@pytest.mark.parametrize("flags", [[], ["--stratify"]])
def test_every_tag_gets_a_training_image(tmp_path, flags):
    folders(tmp_path, {"images": 60})
    rows = [{"path": f"images/{i:04}.jpg", "labels": ["photo", f"tag{i // 2}"]} for i in range(60)]
    file = write(tmp_path / "tags.jsonl", "\n".join(map(json.dumps, rows)).encode())
    report = cli_json("pack", file, tmp_path / "ds", HALF, *flags)
    assert untrained(report) == []
    assert report["splits"]["test"]["records"] > 0


@pytest.mark.parametrize("flags", [[], ["--stratify"]])
def test_a_good_image_takes_the_place_of_bad_or_excluded_ones(tmp_path, flags):
    source = folders(tmp_path / "in", {"cat": 40, **dict.fromkeys(list(RARE)[:8], 3)})
    cli("pack", source, tmp_path / "whole", HALF, *flags)
    splits = splits_of(tmp_path / "whole")
    held_out = {name[:6] for name, split in splits.items() if split != "train"}
    lost = [n for n, s in splits.items() if s == "train" and n[:6] in held_out - {"cat/00"}]
    assert len(lost) > 4
    drop = write(tmp_path / "drop.txt", "\n".join(lost).encode())
    assert not untrained(cli_json("pack", source, tmp_path / "a", HALF, *flags, "--exclude", drop))
    for name in lost:
        write(source / name, FAILED)
    assert not untrained(cli_json("pack", source, tmp_path / "b", HALF, *flags))


def test_a_moved_image_stays_in_train_as_its_class_grows(tmp_path):
    source = folders(tmp_path / "in", {"cat": 10, **RARE})
    cli("pack", source, tmp_path / "old", HALF)
    for name in RARE:
        for i in range(4):
            write(source / name / f"new{i}.jpg", encode(picture(i, (16, 16))))
    cli("pack", source, tmp_path / "new", HALF, "--reuse", tmp_path / "old")
    assert splits_of(tmp_path / "old").items() <= splits_of(tmp_path / "new").items()


def test_a_new_image_moves_before_one_that_has_a_split(tmp_path):
    source = folders(tmp_path / "in", {"cat": 40, **dict.fromkeys(RARE, 2)})
    cli("pack", source, tmp_path / "old", HALF)
    old = splits_of(tmp_path / "old")
    for name in [name for name, split in old.items() if split == "train" and "rare" in name]:
        (source / name).rename((source / name).with_name(f"new-{name[-5:]}"))
        del old[name]
    assert not untrained(
        cli_json("pack", source, tmp_path / "new", HALF, "--reuse", tmp_path / "old")
    )
    assert old.items() <= splits_of(tmp_path / "new").items()


def given_split(root, how):
    """The arguments for a source whose held-out images alone have the class `dgo`."""
    folders(root, {"train/cat": 4, "train/dog": 4, "test/cat": 2, "test/dgo": 2})
    if how == "folders":
        return [root]
    if how == "column":
        paths = [path.relative_to(root) for path in sorted(root.glob("*/*/*"))]
        lines = ["path,label,split", *(f"{p},{p.parts[1]},{p.parts[0]}" for p in paths)]
        return [write(root / "all.csv", "\n".join(lines).encode())]
    return [root / "train", f"--{how}={root / 'test'}"]


@pytest.mark.parametrize("how", ["folders", "column", "validation", "test"])
def test_a_given_split_with_a_class_that_train_lacks_stops(tmp_path, how):
    source, *flags = given_split(tmp_path / "in", how)
    stopped = attempt("pack", source, tmp_path / "ds", *flags)
    assert "1 class that train lacks: dgo" in stopped["error"]
    assert not (tmp_path / "ds").exists()
    assert untrained(cli_json(*stopped["try"][0])) == ["dgo"]


def test_a_class_of_missing_files_stops_before_packing(tmp_path):
    folders(tmp_path, {"cat": 10, "dog": 10})
    rows = [f"{name}/{i:04}.jpg,{name}" for name in ("cat", "dog") for i in range(10)]
    file = write(tmp_path / "a.csv", "\n".join(["path,label", *rows, "emu/1.jpg,emu"]).encode())
    stopped = attempt("pack", file, tmp_path / "ds")
    assert "every image is rejected: emu" in stopped["error"]
    assert not (tmp_path / "ds").exists()
    assert cli_json(*stopped["try"][0])["classes"] == ["cat", "dog"]


def test_a_class_of_failed_downloads_stops_and_its_shards_are_kept(tmp_path):
    source, dataset = folders(tmp_path / "in", {"cat": 20, "dog": 20}), tmp_path / "ds"
    for i in range(6):
        write(source / f"emu/{i}.jpg", FAILED)
    for _ in range(2):
        stopped = attempt("pack", source, dataset)
        assert "every training image of 1 class was rejected: emu" in stopped["error"]
        assert not (dataset / "manifest.json").exists()
    written = {path: path.stat().st_mtime_ns for path in dataset.glob("*.tfrecord")}
    assert untrained(cli_json(*stopped["try"][0])) == ["emu"]
    assert written == {path: path.stat().st_mtime_ns for path in dataset.glob("*.tfrecord")}


def as_the_release_saved_it(dataset, **changes):
    plan = json.loads((dataset / "sources/plan.json").read_text())
    for key in ("promoted", "untrained", "vetted"):
        del plan[key]
    (dataset / "sources/plan.json").write_text(json.dumps(plan | changes, indent=2))


def test_what_an_earlier_release_packed_is_still_done(tmp_path):
    (source,) = given_split(tmp_path / "in", "folders")
    cli("pack", source, tmp_path / "ds", "--allow-untrained")
    as_the_release_saved_it(tmp_path / "ds")
    assert cli_json("pack", source, tmp_path / "ds")["up_to_date"]
    assert "train lacks" in attempt("pack", source, tmp_path / "ds", "--overwrite")["error"]
