"""`audit`: what it finds, and what it says to drop."""

import os
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from support import attempt, cli, cli_json, contents_of, encode, noise_photo, plant_copies, write


def photo(seed, **options):
    return encode(noise_photo(seed), quality=90, **options)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root = tmp_path_factory.mktemp("audit")
    for number, (split, count) in enumerate({"train": 12, "validation": 2, "test": 2}.items()):
        for label in ("cat", "dog"):
            for i in range(count):
                write(root / split / label / f"{i}.jpg", photo([number, ord(label[0]), i]))
    large = noise_photo(1, (192, 144))
    files = {
        "train/cat/leak.jpg": photo(0),
        "validation/cat/leak.jpg": photo(0),
        "test/cat/leak.jpg": encode(noise_photo(0).transpose(Image.Transpose.FLIP_LEFT_RIGHT)),
        "test/cat/leak again.png": encode(noise_photo(0), "PNG"),
        "train/cat/small.jpg": encode(large.resize((96, 72))),
        "train/cat/large.jpg": encode(large),
        "train/dog/largest.jpg": encode(large.resize((200, 150))),
        "train/dog/twin.jpg": photo(2),
        "train/dog/#twin\n=\udcff.jpg": photo(2),
        "train/emu/blank.jpg": encode(Image.new("RGB", (80, 80), "red")),
        "train/emu/blank too.jpg": encode(Image.new("RGB", (90, 80), "red")),
        "train/emu/tiny.jpg": encode(noise_photo(3, (12, 12))),
        "train/emu/thin.jpg": encode(noise_photo(4, (900, 40))),
    }
    for name, content in files.items():
        write(root / name, content)
    return root


@pytest.fixture(scope="module")
def dataset(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    cli("pack", source, folder, "--shards=2")
    return folder


def test_it_finds_each_kind_of_fault(dataset):
    report = cli_json("audit", dataset)
    groups = [(g["paths"], g["exact"], g["leak"], g["conflict"]) for g in report["duplicates"]]
    leak = ["test/cat/leak again.png", "test/cat/leak.jpg", "train/cat/leak.jpg"]
    assert groups == [
        ([*leak, "validation/cat/leak.jpg"], False, True, False),
        (
            ["train/cat/large.jpg", "train/cat/small.jpg", "train/dog/largest.jpg"],
            False,
            False,
            True,
        ),
        (["train/dog/#twin\n=\\xff.jpg", "train/dog/twin.jpg"], True, False, False),
    ]
    assert report["blank"] == ["train/emu/blank too.jpg", "train/emu/blank.jpg"]
    assert (report["tiny"], report["thin"]) == (["train/emu/tiny.jpg"], ["train/emu/thin.jpg"])
    assert report["tiny_classes"] == ["emu"]
    assert report["missing_classes"] == {"validation": ["emu"], "test": ["emu"]}
    assert cli_json("audit", dataset, "--threads=1") == report


def test_among_look_alikes_only_true_copies_are_reported(tmp_path):
    def part(seed):
        random = np.random.default_rng(seed)
        marks = Image.fromarray(random.normal(0, 9, (24, 24)).astype(np.float32)).resize((96, 96))
        pixels = np.asarray(noise_photo(0, (96, 96)).convert("L")) + np.asarray(marks)
        return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))

    for i in range(200):
        write(tmp_path / f"in/{'ab'[i % 2]}/{i}.png", encode(part(i), "PNG"))
    write(tmp_path / "in/a/copy.jpg", encode(ImageOps.mirror(part(0)), quality=90))
    cli("pack", tmp_path / "in", tmp_path / "ds")
    groups = cli_json("audit", tmp_path / "ds")["duplicates"]
    assert [group["paths"] for group in groups] == [["a/0.png", "a/copy.jpg"]]


def test_a_bucket_gives_the_same_findings(dataset, strict_gcs):
    report = cli_json("audit", strict_gcs.upload(dataset, "ds"), "--html", strict_gcs / "a/b.html")
    assert report | {"dataset": str(dataset)} == cli_json("audit", dataset)
    assert strict_gcs.files("a")["b.html"].startswith(b"<!doctype html>")


def test_audit_exclude_reuse_and_audit_again(source, dataset, tmp_path):
    drop = tmp_path / "drop.txt"
    failed = cli("audit", "--fail-on", "leaks,thin", dataset, "--write-exclusions", drop, status=1)
    assert "leaks: 1" in failed.stderr
    report = cli_json("pack", source, tmp_path / "ds", "--exclude", drop, "--reuse", dataset)
    assert report["ignored_by_reason"] == {"excluded": 5}
    assert report["reused"] == report["packed"]
    assert contents_of(dataset).keys() - contents_of(tmp_path / "ds").keys() == {
        "train/cat/leak.jpg",
        "validation/cat/leak.jpg",
        "train/cat/small.jpg",
        "train/dog/largest.jpg",
        "train/dog/twin.jpg",
    }

    listed = drop.read_bytes()
    again = cli_json(
        "audit",
        tmp_path / "ds",
        "--fail-on=leaks",
        "--fail-on=conflicts",
        "--write-exclusions",
        drop,
    )
    assert [group["splits"] for group in again["duplicates"]] == [["test", "test"]]
    assert drop.read_bytes() == listed


@pytest.mark.parametrize("name", ["same.jpg", os.fsdecode(b' "\xff\\.jpg')])
def test_a_name_that_two_sources_share_is_dropped_from_train_alone(tmp_path, name):
    for split, seed in ("train", 1), ("test", 2):
        write(tmp_path / split / "a" / name, photo(0))
        write(tmp_path / split / "a/other.jpg", photo(seed))
    flags = ("--test", tmp_path / "test")
    cli("pack", tmp_path / "train", tmp_path / "one", *flags)
    cli("audit", tmp_path / "one", "--write-exclusions", tmp_path / "drop")
    report = cli_json(
        "pack", tmp_path / "train", tmp_path / "two", *flags, "--exclude", tmp_path / "drop"
    )
    assert {name: split["records"] for name, split in report["splits"].items()} == {
        "train": 1,
        "test": 2,
    }


def test_the_list_only_grows_and_only_its_own_lines_give_way(source, dataset, tmp_path):
    mine = "# Withdrawn\r\ntrain/cat/3.jpg\r\ntrain/dog/twin.jpg"
    drop = write(tmp_path / "drop.txt", mine.encode("utf-16"))
    drop.chmod(0o600)
    for _ in range(2):
        cli("audit", dataset, "--write-exclusions", drop)
    lines = drop.read_text().splitlines()
    assert lines[:3] == mine.splitlines()
    assert len([line for line in lines if not line.startswith("#")]) == 6
    assert (drop.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o600, [drop])

    drop.write_text("\n".join(sorted([*lines, "train/cat/4.jpg", "train/cat/small.jpg"])))
    new = tmp_path / "new.csv"
    command = ("pack", source, tmp_path / "ds", "--exclude", drop, "--relabel", new)
    for users_own in ("train/cat/4.jpg", "train/dog/twin.jpg", "train/cat/small.jpg"):
        new.write_text(f"path,label\n{users_own},emu\n")
        assert "Delete it from one" in attempt(*command)["error"]
    new.write_text("path,label\ntrain/dog/largest.jpg,cat\n")
    cli(*command)
    assert contents_of(tmp_path / "ds")["train/dog/largest.jpg"] == ("train", "cat")


@pytest.mark.parametrize("left_by_crash", ["drop.txt", "drop.txt.shardline-new"])
def test_a_list_in_a_bucket_keeps_its_lines(dataset, strict_gcs, tmp_path, left_by_crash):
    write(tmp_path / left_by_crash, b"train/cat/3.jpg\n")
    cli("audit", dataset, "--write-exclusions", f"{strict_gcs.upload(tmp_path, 'a')}/drop.txt")
    (name, content), *others = strict_gcs.files("a").items()
    assert (name, others) == ("drop.txt", [])
    assert content.startswith(b"train/cat/3.jpg\ntrain/cat/leak.jpg\n")


@pytest.mark.parametrize("flag", ["--html", "--write-exclusions"])
@pytest.mark.parametrize(
    "content",
    [
        b"path,label\ntrain/cat/1.jpg,cat\n",
        b'{"path": "train/cat/1.jpg", "label": "dog"}\n',
        b"<!doctype html><title>Mine</title>",
        photo(0),
    ],
    ids=["table", "relabelling", "page", "photo"],
)
def test_other_files_are_left_as_they_are(dataset, tmp_path, flag, content):
    file = write(tmp_path / "mine", content)
    assert "left as it is" in cli("audit", dataset, flag, file, status=1).stderr
    assert file.read_bytes() == content


def test_its_own_page_is_replaced(dataset, tmp_path):
    page = tmp_path / "audit.html"
    cli("audit", dataset, "--html", page)
    fresh = page.read_bytes()
    page.write_bytes(fresh[:2000])
    cli("audit", dataset, "--html", page)
    assert page.read_bytes() == fresh


def test_classes_that_are_mirror_images_both_stay(tmp_path):
    for i in range(12):
        image = noise_photo(i)
        write(tmp_path / f"in/left/{i}.jpg", encode(image))
        write(tmp_path / f"in/right/{i}.jpg", encode(ImageOps.mirror(image)))
    write(tmp_path / "in/left/again.jpg", encode(noise_photo(0)))
    cli("pack", tmp_path / "in", tmp_path / "ds", "--split=train=1")
    assert (
        cli_json("audit", tmp_path / "ds", "--write-exclusions", tmp_path / "a")["exclusions"] == 1
    )


def test_a_class_keeps_a_training_image(tmp_path):
    write(tmp_path / "in/train/left/a.jpg", photo(0))
    write(tmp_path / "in/train/right/b.jpg", photo(1))
    write(tmp_path / "in/test/right/a.jpg", encode(ImageOps.mirror(noise_photo(0))))
    cli("pack", tmp_path / "in", tmp_path / "ds")
    found = cli_json("audit", tmp_path / "ds", "--write-exclusions", tmp_path / "drop.txt")
    assert (found["totals"]["leaks"], found["exclusions"]) == (1, 0)


def test_damage_and_wrong_flags_are_named(dataset, tmp_path):
    assert "leaks" in cli("audit", dataset, "--fail-on=leeks", status=2).stderr
    assert "is a folder" in cli("audit", dataset, "--html", tmp_path, status=2).stderr
    copy = shutil.copytree(dataset, tmp_path / "copy")
    os.truncate(copy / "train-00001-of-00002.tfrecord", 100)
    assert "train-00001-of-00002.tfrecord at offset 0" in cli("audit", copy, status=1).stderr


def test_copies_planted_among_the_flowers(shared_data, tmp_path):
    source = shutil.copytree(
        shared_data / "flowers", tmp_path / "in", copy_function=shutil.copyfile
    )
    photos = sorted(source.glob("*/*.jpg"))
    planted = {each: plant_copies(each, source / "copies") for each in photos[::5]}
    cli("pack", source, tmp_path / "ds")
    groups = [
        {source / path for path in group["paths"]}
        for group in cli_json("audit", tmp_path / "ds")["duplicates"]
    ]
    group_of = {path: group for group in groups for path in group}
    for kind in planted[photos[0]]:
        found = sum(copies[kind] in group_of.get(each, ()) for each, copies in planted.items())
        assert found >= len(planted) * (1 if kind == "renamed" else 0.95), kind
    strays = [each for each in photos if len(group_of.get(each, set()) & set(photos)) > 1]
    assert len(strays) < 0.005 * len(photos)
