"""`shardline predict`."""

import csv
import io
import json
import os

import pytest
from PIL import Image

from shardline import job
from support import cli, encode, write
from trainer import COLOURS, SMOOTH, Child, colour_dataset, describe, run, tinted

CLASSES = {"=1+1": COLOURS["red"], os.fsdecode(b"caf\xe9"): COLOURS["blue"], "1": COLOURS["green"]}


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    root = tmp_path_factory.mktemp("run")
    dataset = colour_dataset(root, CLASSES, train=8)
    run("train", dataset, root / "out [1]", *SMOOTH, "--batch-size", 8, "--learning-rate", 0.05)
    return root / "out [1]"  # TensorFlow would take this for a pattern.


@pytest.fixture
def predict(output, tmp_path, monkeypatch, capfd):
    """Runs from tmp_path, and returns stdout."""
    monkeypatch.chdir(tmp_path)

    def predict(*arguments, status=0):
        capfd.readouterr()
        assert job.main([json.dumps(describe("predict", output, *arguments))]) == status
        return capfd.readouterr().out

    return predict


def test_the_program_answers_on_a_photo(output, tmp_path):
    write(tmp_path / "a.jpg", tinted(0, COLOURS["green"]))
    process = cli("predict", output, "a.jpg", cwd=tmp_path)
    assert process.stdout.startswith("a.jpg: 1 (")
    assert process.stdout.count("\n") == 1
    assert "RuntimeWarning" not in process.stderr


def test_folders_in_every_format_with_bad_files_among_them(predict, tmp_path):
    green = Image.new("RGB", (20, 20), COLOURS["green"])
    formats = ["BMP", "GIF", "JPEG", "PNG", "TIFF", "WEBP"]
    for name in formats:
        write(tmp_path / "in/deep" / f"{name}.jpg", encode(green, name))
    write(tmp_path / "in/deep/cmyk.jpg", encode(green.convert("CMYK")))
    write(tmp_path / "in/cut.jpg", tinted(0, COLOURS["red"])[:-60])
    write(tmp_path / "in/Thumbs.db", b"junk")

    bad, *rows = map(json.loads, predict("in", "--format", "jsonl", "--top", 2).splitlines())
    assert (bad["path"], bad["error"].partition(":")[0]) == ("in/cut.jpg", "truncated")
    assert [row["path"] for row in rows] == [f"in/deep/{name}.jpg" for name in [*formats, "cmyk"]]
    assert {(row["class"], len(row["top"])) for row in rows} == {("1", 2)}


def test_names_stay_text(predict, tmp_path):
    write(tmp_path / '@SUM(1,"2")\r.jpg', tinted(0, COLOURS["red"]))
    write(tmp_path / os.fsdecode(b"\xff\x1b.jpg"), tinted(0, COLOURS["blue"]))
    names = sorted(path.name for path in tmp_path.iterdir())
    rows = list(csv.DictReader(io.StringIO(predict(*names, "--format", "csv"), newline="")))
    assert [(row["path"], row["class"]) for row in rows] == [
        ('\'@SUM(1,"2")\r.jpg', "'=1+1"),
        ("\\xff\\x1b.jpg", "caf\\xe9"),
    ]
    assert predict(names[1]).startswith("\\xff\\x1b.jpg: caf\\xe9 (")


def test_a_bad_file_given_by_name_fails_after_the_others_are_answered(predict, tmp_path):
    write(tmp_path / "good.jpg", tinted(0, COLOURS["red"]))
    write(tmp_path / "bad.jpg", b"<html>")
    bad, good = json.loads(predict("bad.jpg", "good.jpg", "--json", status=1))["predictions"]
    assert "error" in bad
    assert good["class"] == "=1+1"


def test_missing_things_are_named(output, tmp_path):
    assert "typo.jpg" in cli("predict", output, tmp_path / "typo.jpg", status=1).stderr
    assert "\\x1b[2J holds no trained model" in cli("predict", "\x1b[2J", "a.jpg", status=1).stderr


@pytest.mark.parametrize("flag", ["--json", "--format=csv"])
def test_answers_that_cannot_be_written_are_a_failure(output, tmp_path, flag):
    photo = write(tmp_path / "a.jpg", tinted(0, COLOURS["green"]))
    description = json.dumps(describe("predict", output, photo, flag))
    assert Child(main_with_full_disk, description).status() == 1


def main_with_full_disk(description):
    os.dup2(os.open("/dev/full", os.O_WRONLY), 1)
    os._exit(job.main([description]))
