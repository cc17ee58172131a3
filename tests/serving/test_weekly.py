"""Runs that follow one another in one OUTPUT."""

import json
import shutil

import pytest

import shardline
from support import cli, contents_of, write
from trainer import COLOURS, SMOOTH, describe, planned, run, tinted

FLAGS = (*SMOOTH, "--epochs", 2, "--batch-size", 16, "--split", "train=0.5,test=0.5")


def add_photos(source, week, names):
    for number, (name, colour) in enumerate(zip(names, COLOURS.values(), strict=True)):
        for i in range(12):
            write(source / name / f"{week}-{number}-{i}.jpg", tinted([week, number, i], colour))


@pytest.fixture(scope="module")
def weeks(tmp_path_factory):
    root = tmp_path_factory.mktemp("weeks")
    source, out = root / "photos", root / "out"
    add_photos(source, 1, ["blue", "green", "red"])
    results = [run("run", source, out, *FLAGS)]
    (source / "red").rename(source / "crimson")
    add_photos(source, 2, ["blue", "green", "crimson"])
    results.append(run("run", source, out, *FLAGS))
    add_photos(
        source, 3, ["green", "blue", "crimson"]
    )  # Mislabelled, so that something gets worse.
    results.append(run("run", source, out, *FLAGS, "--weights", out))
    return source, out, results


def test_every_command_takes_the_newest_model(weeks, tmp_path):
    source, out, _ = weeks
    newest, photo = out / "run-0003", source / "crimson/1-2-0.jpg"
    assert (
        run("predict", out, photo)
        == run("predict", newest, photo)
        != run("predict", out / "run-0002", photo)
    )
    assert run("evaluate", out, newest / "dataset") == run("evaluate", newest, newest / "dataset")
    assert shardline.load(out).class_names == ["blue", "crimson", "green"]
    assert describe("export", out, tmp_path / "a.onnx")["output"] == str(newest / "model")
    for command in ("train", "embed"):
        described = describe(command, newest / "dataset", tmp_path, "--weights", out)
        assert described["request"]["earlier_model"] == str(newest / "model")
    assert f"latest finished run: {newest}/model" in cli("predict", out, photo).stderr


@pytest.mark.parametrize("name", ["run-0001", "model"])
def test_the_first_run_has_a_name(weeks, name):
    _, out, _ = weeks
    assert shardline.load(out / name).class_names == ["blue", "green", "red"]
    assert (
        planned("train", out / "dataset", out / "x", "--weights", out / name)["options"]["size"]
        == 8
    )


def test_a_run_that_starts_from_its_output_resumes_from_the_same_one(weeks):
    source, out, _ = weeks
    request = describe("run", source, out, *FLAGS, "--weights", out)["request"]
    assert request["earlier_model"] == str(out / "run-0002/model")


def test_an_unfinished_run_is_passed_over_in_a_bucket_too(weeks, fake_gcs, tmp_path):
    copy = shutil.copytree(
        weeks[1], tmp_path / "out", ignore=shutil.ignore_patterns("dataset", "logs")
    )
    (copy / "run-0003/metrics.json").unlink()
    fake_gcs.upload(copy, "out")
    for place in (copy, fake_gcs / "out"):
        assert describe("predict", place, "a.jpg")["output"] == f"{place}/run-0002/model"


def test_a_run_compares_itself_on_images_that_neither_trained_on(weeks):
    _, out, (first, second, third) = weeks
    assert "comparison" not in first
    assert second["comparison"] == json.loads((out / "run-0002/comparison.json").read_text())
    assert second["comparison"]["renamed"] == {"red": "crimson"}
    trained = {
        n.split("/")[1]
        for n, (split, _) in contents_of(out / "dataset").items()
        if split == "train"
    }
    tests = [
        n for n, (split, _) in contents_of(out / "run-0002/dataset").items() if split == "test"
    ]
    fair = [name for name in tests if name.split("/")[1] not in trained]
    assert second["comparison"]["images"] == len(fair) < len(tests)

    def recalls(model):
        return run("evaluate", model, out / "run-0003/dataset", "--split=test")["test"]

    before, now = recalls(out / "run-0002"), recalls(out / "run-0003")
    assert third["comparison"]["accuracy"] == {
        "previous": before["accuracy"],
        "now": now["accuracy"],
    }
    worse = {
        c for c, row in now["per_class"].items() if row["recall"] < before["per_class"][c]["recall"]
    }
    assert {row["class"] for row in third["comparison"]["worse"]} == worse


def test_advise_takes_a_runs_metrics(weeks):
    _, out, _ = weeks
    flags = {"model": "trainer:smooth", "gflops": 0.01, "calibrate": out / "run-0003/metrics.json"}
    assert shardline.advise(out / "dataset", **flags)["calibrated"]
