"""A run goes through stages that hand over through files."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import shardline
from shardline._storage.folders import Folder
from support import write
from trainer import COLOURS, Child, exported_weights, run, smooth, tinted

FLAGS = ("--model=test_stages:pretrained", "--size=8", "--split=train=0.6,validation=0.2,test=0.2")
FITTED, TUNED = (*FLAGS, "--head-only"), (*FLAGS, "--epochs=2", "--batch-size=8")


@shardline.pretrained
def pretrained(num_classes, size):
    return smooth(num_classes, size)


def add_photos(source, week):
    for number, (name, colour) in enumerate(COLOURS.items()):
        for i in range(20):
            write(source / name / f"{week}-{i}.jpg", tinted([week, number, i], colour))


@pytest.fixture(scope="module")
def second_week(tmp_path_factory):
    """The first week has run, and the second's photos are there."""
    root = tmp_path_factory.mktemp("stages")
    add_photos(root / "photos", 1)
    run("run", root / "photos", root / "out", *FITTED)
    add_photos(root / "photos", 2)
    return root


@pytest.fixture(scope="module")
def unbroken(second_week):
    outputs = {}
    for flags in (FITTED, TUNED):
        outputs[flags] = shutil.copytree(second_week / "out", second_week / f"{len(flags)}/out")
        run("run", second_week / "photos", outputs[flags], *flags)
    return outputs


def die_before(name, *arguments):
    """Runs a command, and is killed as it is about to write a file whose path holds `name`."""

    def check(folder, file):
        if name in f"{folder}/{file}":
            os.kill(os.getpid(), signal.SIGKILL)

    @contextlib.contextmanager
    def create_or_die(folder, file):
        with create(folder, file) as path:
            yield path
            check(folder, file)

    def write_or_die(folder, file, text):
        check(folder, file)
        write_text(folder, file, text)

    create, Folder.create = Folder.create, create_or_die
    write_text, Folder.write_text = Folder.write_text, write_or_die
    run(*arguments)


def files_in(output):
    """But for the logs, whose names hold the time."""
    paths = (path.relative_to(output) for path in output.rglob("*") if path.is_file())
    return sorted(path for path in paths if "logs" not in path.parts)


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        (FITTED, "features/"),
        (FITTED, "checkpoints/"),
        (TUNED, "best/"),
        (FITTED, "scores.json"),
        (FITTED, "model/saved_model.pb"),
        (FITTED, "comparison.json"),
        (FITTED, "report.html"),
        (FITTED, "metrics.json"),
        (FITTED, "run-audit.json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_kill_in_any_stage_leaves_what_an_unbroken_run_does(
    second_week, unbroken, tmp_path, flags, name
):
    output = shutil.copytree(second_week / "out", tmp_path / "out")
    command = ("run", second_week / "photos", output, *flags)
    assert Child(die_before, name, *command).status() == -signal.SIGKILL
    run(*command)
    assert files_in(output) == files_in(unbroken[flags])
    ours, theirs = output / "run-0002", unbroken[flags] / "run-0002"
    np.testing.assert_equal(exported_weights(ours), exported_weights(theirs))
    for file in ("metrics.json", "options.json", *["run-audit.json"] * (flags == FITTED)):
        assert (ours / file).read_text() == (theirs / file).read_text()


@pytest.mark.parametrize("flags", [FITTED, TUNED], ids=["fitted", "tuned"])
def test_repeating_a_finished_run_only_reads(second_week, unbroken, flags):
    def state():
        return {path: path.lstat().st_mtime_ns for path in [output, *output.rglob("*")]}

    output = unbroken[flags]
    before = state()
    command = [sys.executable, "-m", "shardline", "run", second_week / "photos", output, "--json"]
    timed = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    ended = subprocess.run([*command, *flags], env=timed, capture_output=True, text=True)
    assert "shardline._run_folder" in ended.stderr
    assert "tensorflow" not in ended.stderr
    assert state() == before
    metrics = json.loads((output / "run-0002/metrics.json").read_text())
    assert json.loads(ended.stdout)["metrics"] == metrics
