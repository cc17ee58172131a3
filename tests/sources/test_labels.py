"""Label files as people and other tools write them."""

import json
import os
from collections import defaultdict

import pytest

from support import (
    class_folders,
    cli,
    cli_json,
    contents_of,
    encode,
    files_of,
    picture,
    rejections,
    write,
)

CLEAN = "path,label,split\nx/0000.jpg,café,train\nx/0001.jpg,big dog,test\n"
SAVED_OTHERWISE = {
    "excel": "Pets;;\r\n;;\r\nFile Name;Class;Set\r\nx\\0000.jpg; café ;Train\r\n"
    "x\\0001.jpg;big dog;Test\r\n;;\r\n".encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "ids": CLEAN.replace(".jpg", "").encode("utf-8-sig"),
    "repeats": (CLEAN * 2).encode(),
    "vertex": b"TEST,x/0001.jpg,big dog\nTRAINING,./x/0000.jpg,cafe\xcc\x81",
    "json": json.dumps(
        [
            {"image": "x/0000.jpg", "class": "café", "split": "train"},
            {"image": "x/0001.jpg", "class": "big dog", "split": "test"},
        ],
        indent=2,
    ).encode(),
}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("images"), {"x": 40}, size=(16, 16))


@pytest.fixture
def pack(images, tmp_path):
    """Packs a label file with this content into `tmp_path / into`."""

    def run(content, *flags, into="ds", status=0):
        file = write(tmp_path / "labels", content if type(content) is bytes else content.encode())
        return cli("pack", file, tmp_path / into, "--root", images, *flags, status=status)

    return run


def test_every_kind_of_label_file_gives_the_same_images(shared_data, tmp_path):
    rows = [line.split(",") for line in (shared_data / "labels/plain.csv").read_text().split()[1:]]
    files = sorted((shared_data / "labels").iterdir())
    assert (len(rows), len(files)) == (20, 9)
    for file in files:
        cli("pack", file, tmp_path / file.name.replace(".", "-"), "--root", shared_data / "flowers")
        found = contents_of(tmp_path / file.name.replace(".", "-"))
        assert {name: label for name, (_, label) in found.items()} == {r[0]: r[1] for r in rows}
        if b"valid" in file.read_bytes().lower():
            assert found == {name: (split, label) for name, label, split in rows}


@pytest.mark.parametrize("way", SAVED_OTHERWISE)
def test_a_file_saved_another_way_gives_the_same_shards(pack, tmp_path, way):
    pack(CLEAN, "--allow-untrained", into="clean")
    pack(SAVED_OTHERWISE[way], "--allow-untrained")
    assert contents_of(tmp_path / "ds") == {
        "x/0000.jpg": ("train", "café"),
        "x/0001.jpg": ("test", "big dog"),
    }
    assert files_of(tmp_path / "ds") == files_of(tmp_path / "clean")


def test_labels_counted_from_one_get_ids_from_zero(pack, tmp_path):
    pack("x/0000.jpg 2\nx/0001.jpg 1\nx/0002.jpg 3\n", "--split", "train=1")
    assert cli_json("inspect", tmp_path / "ds")["classes"] == ["1", "2", "3"]
    assert contents_of(tmp_path / "ds")["x/0001.jpg"] == ("train", "1")


def test_missing_and_unlabelled_images_are_rejections(pack, tmp_path):
    pack(CLEAN + "x/gone.jpg,café,train\nx/0002.jpg,,train\nx/0003.jpg,big dog,train\n")
    assert rejections(tmp_path / "ds") == {"x/gone.jpg": "missing", "x/0002.jpg": "unlabelled"}


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("x/0000.jpg,café,test", "two splits"),
        ("x/0000.jpg,cat,train", "two labels"),
        ("x/0002.jpg,dog, big,train", "quotes"),
        ("x/0002.jpg,cat,trian", "'trian' is not a split"),
        pytest.param("x/0002.jpg," + "a" * 1_100_000, "1 MB", id="long"),
    ],
)
def test_a_doubt_stops_the_job_naming_line_and_cause(pack, tmp_path, row, words):
    message = pack(CLEAN + row, status=1).stderr
    assert "line 4" in message
    assert words in message
    assert not (tmp_path / "ds").exists()


def test_flags_name_what_cannot_be_told(pack, tmp_path):
    rows = "写真,色,種類,用途\nx/0000,黒,猫 子猫,train\n".encode("shift_jis")
    assert "--encoding" in pack(rows, status=1).stderr
    flags = ["--encoding", "shift_jis", "--path-column", "写真", "--split-column", 4]
    assert "--label-column" in pack(rows, *flags, status=1).stderr
    assert "'種類'" in pack(rows, *flags, "--label-column", "kind", status=2).stderr
    pack(rows, *flags, "--label-column", "種類", "--label-separator", " ")
    assert contents_of(tmp_path / "ds") == {"x/0000.jpg": ("train", "子猫", "猫")}


@pytest.mark.parametrize(("name", "encoding"), [("кот", "cp1251"), ("café", "cp1252")])
def test_the_encoding_reaches_class_and_exclusion_files(tmp_path, name, encoding):
    source = class_folders(tmp_path / "in", {name: 2, "dog": 1})
    classes = write(tmp_path / "classes.txt", f"{name}\ndog\n".encode(encoding))
    drop = write(tmp_path / "drop.txt", f"{name}/0000.jpg\n".encode(encoding))
    command = ["pack", source, tmp_path / "ds", "--split", "train=1", "--exclude", drop]

    assert "drop.txt, line 1: this is not UTF-8" in cli(*command, status=1).stderr
    command += ["--classes", classes]
    assert "warning" not in cli(*command, "--encoding", encoding).stderr
    assert cli_json("inspect", tmp_path / "ds")["classes"] == [name, "dog"]
    assert set(contents_of(tmp_path / "ds")) == {f"{name}/0001.jpg", "dog/0000.jpg"}


def test_rows_beyond_memory_are_sorted_in_tmpdir(images, tmp_path):
    # Long groups fill the 32 MB that are sorted in memory. Each image has rows in both runs.
    rows = "".join(f"x/{i % 40:04}.jpg,c{i // 40},{i % 40:0500000}\n" for i in range(80))
    labels = write(tmp_path / "labels.csv", f"path,label,who\n{rows}".encode())
    scratch = tmp_path / "scratch"
    command = ["pack", labels, tmp_path / "ds", "--root", images, "--group-by", "who", "--dry-run"]
    env = os.environ | {"TMPDIR": str(scratch)}
    assert "Set TMPDIR to a folder" in cli(*command, env=env, status=1).stderr

    scratch.mkdir()
    assert "has two labels: 'c1' here and 'c0'" in cli(*command, env=env, status=1).stderr
    report = cli_json(*command, "--multi-label", "--as-read", env=env)
    assert report["packed"] == 40
    assert not any(scratch.iterdir())
    assert not (tmp_path / "ds").exists()


def test_a_patient_stays_in_one_split(pack, tmp_path):
    rows = "".join(f"x/{i:04}.jpg,ill,p{i // 4}\n" for i in range(40))
    pack("path,label,patient\n" + rows, "--group-by", "patient", "--split", "train=0.5,test=0.5")
    splits = defaultdict(set)
    for name, (split, _) in contents_of(tmp_path / "ds").items():
        splits[int(name[2:6]) // 4].add(split)
    assert {tuple(found) for found in splits.values()} == {("train",), ("test",)}


def test_imagenet_packs_as_it_is_distributed(tmp_path):
    data = class_folders(tmp_path / "ILSVRC/Data/CLS-LOC", {"train/n01": 1, "train/n02": 1})
    write(data / "val/ILSVRC2012_val_00000001.JPEG", encode(picture(9)))
    solution = write(
        tmp_path / "LOC_val_solution.csv",
        b"ImageId,PredictionString\nILSVRC2012_val_00000001,n02 85 1 499 272 n02 1 2 3 4 \n",
    )
    cli("pack", data / "train", tmp_path / "ds", "--validation", solution, "--root", data / "val")
    assert contents_of(tmp_path / "ds") == {
        "n01/0000.jpg": ("train", "n01"),
        "n02/0000.jpg": ("train", "n02"),
        "ILSVRC2012_val_00000001.JPEG": ("validation", "n02"),
    }


def test_hugging_face_metadata_replaces_folder_labels(tmp_path):
    source = class_folders(tmp_path / "in", {"train/batch1": 1, "test": 1})
    write(source / "train/metadata.csv", b"file_name,label\nbatch1/0000.jpg,cat\n")
    write(source / "test/metadata.jsonl", b'{"file_name": "0000.jpg", "label": "cat"}\n')
    cli("pack", source, tmp_path / "ds")
    assert contents_of(tmp_path / "ds") == {
        "train/batch1/0000.jpg": ("train", "cat"),
        "test/0000.jpg": ("test", "cat"),
    }
