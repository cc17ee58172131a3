"""`pack --reuse` and `pack --exclude`."""

import os
import shutil
from urllib.parse import unquote

import pytest

import shardline
from support import class_folders, cli, cli_json, contents_of, encode, files_of, picture, write

FLAGS = ("--resize=32", "--shards=3")


@pytest.fixture
def source(tmp_path):
    root = class_folders(tmp_path / "in", {"cat": 50, "dog": 50})
    write(root / "cat/cut.jpg", encode(picture(0))[:700])
    write(root / "dog/drawing.png", encode(picture(1, (20, 20)), "PNG"))
    return root


@pytest.fixture
def old(source, tmp_path):
    cli("pack", source, tmp_path / "old", *FLAGS)
    return tmp_path / "old"


def everything_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def repack(source, old, *flags):
    """Reuses `old`, and checks that packing from scratch gives the same bytes."""
    before = everything_in(old)
    report = cli_json("pack", source, old.with_name("new"), "--reuse", old, *flags)
    cli("pack", source, old.with_name("fresh"), *flags[: (*flags, "--runner").index("--runner")])
    assert files_of(old.with_name("new")) == files_of(old.with_name("fresh"))
    assert everything_in(old) == before
    return report


@pytest.mark.parametrize(
    "flags",
    [
        FLAGS,
        ("--resize=32", "--shards=2", "--seed=7", "--stratify"),
        (*FLAGS, "--runner", "beam", "--", "--direct_num_workers=1"),
    ],
    ids=["alike", "rearranged", "on beam"],
)
def test_additions_removals_and_changes(source, old, flags):
    write(source / "ant/new.jpg", encode(picture(2)))
    write(source / "cat/0001.jpg", encode(picture(3)))
    (source / "dog/0002.jpg").unlink()
    report = repack(source, old, *flags)
    assert (report["packed"], report["reused"], report["rejected"]) == (101, 99, 1)
    assert "cat 0 is now 1, dog 1 is now 2" in report["warnings"][-1]


def test_new_labels_and_splits_in_a_label_file(source, tmp_path):
    names = [f"cat/{i:04}.jpg" for i in range(20)]

    def labels(*rows):
        return write(source / "labels.csv", "\n".join(["path,label,split", *rows]).encode())

    cli(
        "pack",
        labels(*(f"{name},cat,train" for name in names[1:]), f"{names[0]},,train"),
        tmp_path / "old",
    )
    rows = (
        f"{name},{'cat' if i % 2 else 'lynx'},{'train' if i % 3 else 'test'}"
        for i, name in enumerate(names)
    )
    report = repack(labels(*rows), tmp_path / "old")
    assert (report["packed"], report["reused"], report["classes"]) == (20, 19, ["cat", "lynx"])
    assert not any("ids changed" in warning for warning in report["warnings"])


def test_only_new_images_are_fetched_from_a_bucket(source, strict_gcs):
    photos = strict_gcs.upload(source, "photos")
    cli("pack", photos, strict_gcs / "old", *FLAGS)
    strict_gcs.put("photos/cat/new.jpg", encode(picture(2)))
    strict_gcs.server.requests.clear()
    cli("pack", photos, strict_gcs / "new", *FLAGS, "--reuse", strict_gcs / "old")
    fetched = [unquote(r.path) for r in strict_gcs.server.requests if r.query.get("alt") == "media"]
    assert [path.rpartition("/o/")[2] for path in fetched if "/o/photos/" in path] == [
        "photos/cat/new.jpg"
    ]
    cli("pack", photos, strict_gcs / "fresh", *FLAGS)
    assert strict_gcs.files_of("new") == strict_gcs.files_of("fresh")


def test_files_of_two_sources_that_agree_in_name_size_and_time(tmp_path):
    for seed, split in enumerate(("train", "test")):
        os.utime(write(tmp_path / split / "a/1.bmp", encode(picture(seed), "BMP")), (0, 0))
    cli("pack", tmp_path / "train", tmp_path / "old", "--split=train=1")
    assert repack(tmp_path / "train", tmp_path / "old", "--test", tmp_path / "test")["reused"] == 1


def test_what_the_old_dataset_has_lost_comes_from_the_source(source, old):
    shard = old / "train-00000-of-00003.tfrecord"
    shard.write_bytes(shard.read_bytes()[:5000] + b"damage" + shard.read_bytes()[5006:-9])
    (old / "train-00001-of-00003.tfrecord").unlink()
    lines = old / "sources/train-00002-of-00003.jsonl"
    lines.write_bytes(lines.read_bytes().split(b"\n", 3)[3])
    assert 20 < repack(source, old, *FLAGS)["reused"] < 60


def test_other_image_options_reuse_nothing_and_say_so(source, old):
    report = repack(source, old, "--resize=24")
    assert report["reused"] == 0
    assert "it was packed with --resize 32" in report["warnings"][-1]


def test_what_cannot_be_reused_is_refused(source, old, tmp_path):
    assert "new folder" in cli("pack", source, old, "--reuse", old, "--overwrite", status=2).stderr
    assert (
        "not a dataset" in cli("pack", source, tmp_path / "new", "--reuse", source, status=1).stderr
    )
    assert not (tmp_path / "new").exists()


def test_an_exclusion_file_as_people_save_it(source, tmp_path):
    write(source / "cat/caf\u0065\u0301.jpg", encode(picture(2)))
    lines = ["# mine", "", " ./cat/0001.jpg ", r"dog\0002.jpg", '"cat/cut.jpg"', "cat/café.jpg"]
    lines += [str(source / "dog/0003.jpg"), "cat/gone.jpg"]
    drop = write(tmp_path / "drop.txt", "\r\n".join(lines).encode("utf-16"))
    report = shardline.pack(source, tmp_path / "ds", exclude=drop, progress=False)
    assert (report["packed"], report["rejected"], report["ignored"]) == (98, 0, 5)
    assert "names 6 paths, but only 5 matched" in report["warnings"][-1]

    write(drop, b'cat/0001.jpg\n{"path": 3}\n')
    assert "line 2" in cli("pack", source, tmp_path / "other", "--exclude", drop, status=1).stderr
    drop.unlink()
    assert (
        "does not exist"
        in cli("pack", source, tmp_path / "other", "--exclude", drop, status=1).stderr
    )


def test_excluding_moves_no_other_image_between_stratified_splits(source, tmp_path):
    cli("pack", source, tmp_path / "all", "--stratify")
    before = contents_of(tmp_path / "all")
    dropped = [name for name, (split, _) in before.items() if split == "train"][:40]
    drop = write(tmp_path / "drop.txt", "\n".join(dropped).encode())
    cli("pack", source, tmp_path / "fewer", "--stratify", "--exclude", drop)
    assert contents_of(tmp_path / "fewer") == {n: v for n, v in before.items() if n not in dropped}


def test_run_reuses_its_previous_dataset(source, tmp_path):
    flags = ("--epochs=1", "--size=8", *FLAGS)
    cli("pack", source, tmp_path / "out/dataset", *FLAGS)
    write(tmp_path / "out/metrics.json", b"{}")  # The first run has finished.
    shutil.copy(source / "cat/0000.jpg", source / "cat/new.jpg")
    report = cli_json("run", source, tmp_path / "out", *flags, status=1)[
        "pack"
    ]  # No model to compare with.
    assert (report["packed"], report["reused"]) == (102, 101)
