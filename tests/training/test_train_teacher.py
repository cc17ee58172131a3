"""`train --teacher`."""

import itertools
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import shardline
from shardline._jobs.lessons import Lessons
from shardline._training.plan import Options
from support import cli, write
from trainer import COLOURS, SMOOTH, colour_dataset, pack, planned, run

QUICK = (*SMOOTH, "--epochs", 6, "--batch-size", 8, "--learning-rate", 0.05)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Its teacher has learnt each colour under the next one's name."""
    root = tmp_path_factory.mktemp("teacher")
    colour_dataset(root, train=12, test=8)
    for name, other in zip(COLOURS, np.roll([*COLOURS], 1), strict=True):
        shutil.copytree(root / "images/train" / name, root / "renamed" / other)
    run("train", pack(root / "renamed", root / "ds", "--split=train=1"), root / "teacher", *QUICK)
    return root


def test_a_student_gives_its_teachers_answers_and_has_seen_its_pile(root, tmp_path):
    flags = ("--teacher", root / "teacher", "--pile", root / "images/test/red", "--size", 12)
    result = run("train", root / "dataset", tmp_path, *SMOOTH[:2], *QUICK[4:], *flags)
    test = result["metrics"]["test"]
    assert (test["accuracy"], test["seen"]) == (0, 8)
    ours, theirs = (
        [row["class"] for row in run("predict", each, root / "images/test")["predictions"]]
        for each in (tmp_path, root / "teacher")
    )
    assert ours == theirs


def test_lessons_resume_at_any_step_and_both_see_one_crop(root):
    plan = planned("train", root / "dataset", root / "out", "--teacher", root / "teacher")
    assert "mobilenetv3_large" in plan["options"]["model"]
    options = replace(Options(**plan["options"]), pile=str(root / "ds"))
    dataset = shardline.open(root / "dataset")
    common = {"batch_size": 8, "pad": True, "epochs": None, "epoch": 0, "augment": "imagenet"}

    def six(start):
        batches = Lessons(options, dataset, "cpu").batches(start, size=32, **common)
        return [batch.labels for batch in itertools.islice(batches, 6 - start)]

    np.testing.assert_array_equal(six(0)[3:], six(3))
    small, large = (next(dataset.batches(size=size, **common)).images for size in (16, 32))
    assert np.abs(large.reshape(8, 16, 2, 16, 2, 3).mean(axis=(2, 4)) - small).mean() < 2


def test_a_student_keeps_its_epochs_and_its_teachers_crops(root, tmp_path):
    command = ("train", root / "dataset", tmp_path, "--teacher", root / "teacher")
    begun = planned(*command, images=6000)["options"]
    write(tmp_path / "options.json", json.dumps(begun).encode())
    assert planned(*command)["options"]["epochs"] == begun["epochs"] == 10
    assert planned(*command, "--size=96x192")["options"]["augment"] == "whole"
    assert "same shape" in cli(*command, "--size=96x192", "--augment=light", status=2).stderr


def test_what_cannot_be_taught_is_refused(root, tmp_path):
    for flags, words in [
        (("--teacher", tmp_path), "another run"),
        (("--teacher", root / "teacher", "--head-only"), "learns nothing"),
        (("--pile", root / "images"), "needs a --teacher"),
    ]:
        assert words in cli("train", root / "dataset", tmp_path / "out", *flags, status=2).stderr
    other = colour_dataset(tmp_path, COLOURS | {"grey": (99, 99, 99)}, train=2)
    with pytest.raises(shardline.UsageError, match="has not learnt the class grey"):
        run("train", other, tmp_path / "out", "--teacher", root / "teacher", *QUICK)
