"""Class folders as people really have them."""

import json
import os
import subprocess
import unicodedata

import pytest

from support import (
    PROGRAM,
    attempt,
    class_folders,
    cli,
    cli_json,
    contents_of,
    encode,
    picture,
    rejections,
    write,
)

IMAGE = encode(picture(0))


def pack(source, dataset, *flags):
    return cli_json("pack", source, dataset, "--split", "train=1", *flags)


def counts(report):
    return [report[key] for key in ("listed", "packed", "rejected", "ignored")]


def test_system_files_are_counted_and_are_never_a_class(tmp_path):
    source = class_folders(tmp_path / "in", {"cat": 2, "dog": 2})
    for name in ("cat/Thumbs.db", ".DS_Store", "cat/._0000.jpg", "__MACOSX/cat/0000.jpg"):
        write(source / name, IMAGE)
    report = pack(source, tmp_path / "ds")
    assert counts(report) == [8, 4, 0, 4]
    assert report["classes"] == ["cat", "dog"]


def test_folders_that_are_no_class_shift_no_id(tmp_path):
    source = class_folders(tmp_path / "in", {".ipynb_checkpoints": 1, "cat": 1, "dog": 1})
    (source / "ant").mkdir()
    write(source / "annotations/1.xml", b"<a/>")
    write(source / "bin/Makefile", b"all:")
    assert pack(source, tmp_path / "ds")["classes"] == ["cat", "dog"]


def test_images_are_found_whatever_their_extension(tmp_path):
    names = ["cat/a.JPEG", "cat/deep/down/b", "dog/c.download"]
    for name in [*names, "loose.jpg"]:
        write(tmp_path / "in" / name, IMAGE)
    pack(tmp_path / "in", tmp_path / "ds")
    assert contents_of(tmp_path / "ds") == {name: ("train", name[:3]) for name in names}
    assert rejections(tmp_path / "ds") == {"loose.jpg": "unlabelled"}


def test_no_images_is_an_error_that_says_what_was_seen(tmp_path):
    assert "does not exist" in cli("pack", tmp_path / "in", tmp_path / "ds", status=1).stderr
    write(tmp_path / "in/photos.zip", b"PK")
    assert "photos.zip" in cli("pack", tmp_path / "in", tmp_path / "ds", status=1).stderr
    assert not (tmp_path / "ds").exists()


def test_numbered_folders_are_names_in_byte_order(tmp_path):
    names = [str(number) for number in range(1, 101)]
    for name in names:
        write(tmp_path / "in" / name / "a.jpg", IMAGE)
    assert pack(tmp_path / "in", tmp_path / "ds", "--as-read")["classes"] == sorted(names)
    assert contents_of(tmp_path / "ds") == {f"{name}/a.jpg": ("train", name) for name in names}


def test_class_names_may_be_any_bytes(tmp_path):
    latin1 = os.fsdecode(b"\xe9t\xe9")
    folders = ["big cat", "café", unicodedata.normalize("NFD", "café"), latin1, "猫"]
    pack(class_folders(tmp_path / "in", dict.fromkeys(folders, 1)), tmp_path / "ds")
    assert contents_of(tmp_path / "ds") == {
        f"{name}/0000.jpg": ("train", unicodedata.normalize("NFC", name)) for name in folders
    }


def test_links_are_followed_but_not_in_circles(tmp_path):
    source = class_folders(tmp_path / "in", {"cat": 1})
    (source / "dog").symlink_to(class_folders(tmp_path / "elsewhere", {"x": 2}))
    (source / "cat/up").symlink_to("..")
    (source / "cat/gone.jpg").symlink_to("nowhere.jpg")
    assert counts(pack(source, tmp_path / "ds")) == [5, 3, 1, 1]
    assert rejections(tmp_path / "ds") == {"cat/gone.jpg": "missing"}


@pytest.mark.parametrize(
    ("folders", "layout", "classes"),
    [
        (["Training/bus", "Training/car", "dev/car"], "split folders", ["bus", "car"]),
        (["train", "bus", "car"], "class folders", ["bus", "car", "train"]),
    ],
)
def test_the_layout_that_was_read_is_named(tmp_path, folders, layout, classes):
    report = pack(class_folders(tmp_path / "in", dict.fromkeys(folders, 1)), tmp_path / "ds")
    assert report["layout"].startswith(layout)
    assert report["classes"] == classes


def test_a_competitions_test_folder_is_left_for_predict(tmp_path):
    source = class_folders(tmp_path / "in", {"train/cat": 2, "train/dog": 2, "test": 30})
    assert "shardline predict" in cli("pack", source, tmp_path / "ds", "--split", "train=1").stderr
    assert counts(cli_json("inspect", tmp_path / "ds")) == [34, 4, 0, 30]


def test_datasets_inside_their_source_are_not_listed(tmp_path):
    source = class_folders(tmp_path, {"cat": 2, "dog": 2})
    for name in ("one", "two", "one"):
        report = pack(source, source / name)
        assert counts(report) == [4, 4, 0, 0]
    assert report["up_to_date"]


def test_validation_and_test_may_be_folders(tmp_path):
    class_folders(tmp_path, {"a/cat": 20, "b/cat": 2, "c/cat": 1})
    flags = ["--validation", tmp_path / "b", "--test", tmp_path / "c"]
    splits = cli_json("pack", tmp_path / "a", tmp_path / "ds", *flags)["splits"]
    assert [splits[name]["records"] for name in ("train", "validation", "test")] == [20, 2, 1]


def without_privileges(*arguments):
    """Like `attempt`, but even root must obey permissions."""
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    command = [*prefix, PROGRAM, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, capture_output=True, timeout=600).stdout)


@pytest.mark.parametrize("fault", ["link", "circle", "locked"])
@pytest.mark.parametrize("place", ["fox", "cat/batch", "train/fox", "test"])
def test_a_folder_that_cannot_be_listed_stops(tmp_path, place, fault):
    split = "train/" if place.startswith("t") else ""
    source = class_folders(tmp_path / "in", {f"{split}cat": 2, f"{split}dog": 2})
    if fault == "locked":
        write(source / place / "1.jpg", IMAGE).parent.chmod(0)
    else:
        (source / place).symlink_to(tmp_path / "unmounted" if fault == "link" else source / place)
    failure = without_privileges("pack", source, tmp_path / "ds", "--split", "train=1")
    assert str(source / place) in failure["error"]
    assert not (tmp_path / "ds").exists()
    assert counts(without_privileges(*failure["try"][0])) == [5, 4, 0, 1]


def test_a_locked_folder_can_be_left_out_of_a_source_that_is_divided(tmp_path):
    source = class_folders(tmp_path / "in", {"cat": 1, "dog": 1, "locked": 1})
    for i in range(1000):
        write(source / f"cat/{i}.txt", b"")
    (source / "locked").chmod(0)
    failure = without_privileges("pack", source, tmp_path / "ds", "--split=train=1", "--threads=8")
    assert without_privileges(*failure["try"][0])["packed"] == 2


@pytest.mark.parametrize("as_table", [False, True])
def test_named_splits_hold_beside_a_separate_one(tmp_path, as_table):
    named = {"train/cat": 1, "train/dog": 1, "test/cat": 1}
    source = class_folders(tmp_path / "in", named)
    if as_table:
        rows = "".join(f"{name}/0000.jpg,{name.replace('/', ',')}\n" for name in named)
        source = write(source / "all.csv", f"path,split,label\n{rows}".encode())
    held = class_folders(tmp_path / "held", {"dog": 1})
    cli("pack", source, tmp_path / "ds", "--validation", held)
    assert contents_of(tmp_path / "ds") == {
        "dog/0000.jpg": ("validation", "dog"),
        **{f"{name}/0000.jpg": tuple(name.split("/")) for name in named},
    }


def test_a_separate_split_that_holds_several_stops(tmp_path):
    class_folders(tmp_path, {"a/cat": 2, "a/dog": 2, "b/train/cat": 2, "b/test/cat": 1})
    failure = attempt("pack", tmp_path / "a", tmp_path / "ds", "--test", tmp_path / "b")
    assert "several splits: test, train" in failure["error"]
    assert cli_json(*failure["try"][0])["splits"]["test"]["records"] == 1


def test_a_split_folder_without_classes_stops(tmp_path):
    source = class_folders(tmp_path / "in", {"train/cat": 3, "train/dog": 3, "val": 2})
    failure = attempt("pack", source, tmp_path / "ds")
    assert "val/ has no class folders" in failure["error"]
    assert counts(cli_json(*failure["try"][0])) == [8, 6, 0, 2]
    labels = write(tmp_path / "val.csv", b"path,label\nval/0000.jpg,cat\nval/0001.jpg,dog\n")
    cli("pack", source, labels, tmp_path / "both")
    assert contents_of(tmp_path / "both")["val/0001.jpg"] == ("validation", "dog")


@pytest.mark.parametrize("name", ["metadata.csv", "train/metadata.csv", "train/labels.csv"])
def test_images_that_a_folders_label_file_omits_are_rejected(tmp_path, name):
    source = class_folders(tmp_path / "in", {"train": 6, "test": 2})
    start = "" if "/" in name else "train/"
    rows = "".join(f"{start}{i:04}.jpg,{['cat', 'dog'][i % 2]}\n" for i in range(4))
    write(source / name, f"file_name,label\n{rows}".encode())
    assert counts(pack(source, tmp_path / "ds")) == [8, 4, 2, 2]
    assert rejections(tmp_path / "ds") == {f"train/000{i}.jpg": "unlabelled" for i in (4, 5)}
    class_folders(source, {"train": 30})
    failure = attempt("pack", source, tmp_path / "later")
    assert "26 of 30 images have no label" in failure["error"]
    assert not (tmp_path / "later").exists()
    assert counts(cli_json(*failure["try"][0])) == [32, 4, 26, 2]


def test_a_dataset_from_before_omitted_images_were_counted_is_up_to_date(tmp_path):
    source = class_folders(tmp_path / "in", {"all": 3})
    table = write(source / "metadata.csv", b"file_name,label\nall/0000.jpg,a\nall/0001.jpg,b\n")
    pack(table, tmp_path / "ds")  # Lists what 0.2.0 did for the folder.
    saved = tmp_path / "ds/sources/plan.json"
    plan = json.loads(saved.read_text())
    del plan["promoted"]
    saved.write_text(json.dumps(plan, indent=2))
    assert pack(source, tmp_path / "ds")["up_to_date"]
    assert counts(pack(source, tmp_path / "ds", "--overwrite")) == [3, 2, 1, 0]
