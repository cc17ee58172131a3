"""Runs that follow one another in one OUTPUT."""

import json
import shutil

import numpy as np
import pytest

import shardline
from shardline import job
from support import cli, write
from trainer import COLOURS, SMOOTH, describe, exported_weights, planned, run, tinted

FLAGS = (*SMOOTH, "--batch-size=16", "--split=train=0.5,test=0.5", "--epochs=8")
GOOD, BAD = (*FLAGS, "--learning-rate=0.1"), (*FLAGS, "--learning-rate=0")
BLUE, GREEN, RED = COLOURS.values()


def add_photos(source, week, count=12, **colours):
    for name, colour in colours.items():
        for i in range(count):
            write(source / name / f"{week}-{i}.jpg", tinted([week, *colour, i], colour))


def outcome_of(*arguments):
    return job.run(describe(arguments[0], "--json", *arguments[1:]))


def is_model_of(out, run_folder):
    ours, theirs = exported_weights(out), exported_weights(out / run_folder)
    return all(map(np.array_equal, ours, theirs))


@pytest.fixture(scope="module")
def weeks(tmp_path_factory):
    """Each week's outcome, and whether OUTPUT/model was then the model of each run so far."""
    root = tmp_path_factory.mktemp("weeks")
    source, out, outcomes, meant = root / "photos", root / "out", [], []

    def week(*flags):
        outcomes.append(outcome_of("run", source, out, *flags))
        meant.append([path.name for path in out.glob("run-0*") if is_model_of(out, path.name)])

    add_photos(source, 1, blue=BLUE, green=GREEN, red=RED)
    write(source / "blue/wrong.jpg", tinted(0, GREEN))
    week(*GOOD)
    (source / "red").rename(source / "crimson")
    for path in list(source.glob("green/*")):
        path.rename(path.with_name(f"renamed-{path.name}"))
    add_photos(source, 2, blue=BLUE, green=GREEN, crimson=RED)
    week(*GOOD)
    (source / "blue/wrong.jpg").rename(source / "green/wrong.jpg")
    add_photos(source, 3, 24, amber=(255, 255, 0))
    week(*GOOD)
    add_photos(source, 4, 2, blue=BLUE)
    week(*BAD)
    add_photos(source, 5, 2, green=GREEN)
    week(*GOOD, "--weights", out)
    return source, out, outcomes, meant


@pytest.fixture
def copy(weeks, tmp_path):
    return shutil.copytree(weeks[1], tmp_path / "out")


def test_the_bad_week_is_refused_and_kept(weeks):
    _, out, outcomes, meant = weeks
    assert [each.json["accepted"] for each in outcomes] == [True, True, True, False, True]
    assert meant == [[], ["run-0002"], ["run-0003"], ["run-0003"], ["run-0005"]]
    assert outcomes[3].json["comparison"]["verdict"] == "worse"
    assert f"shardline accept {out}/run-0004" in outcomes[3].failure
    assert outcomes[4].json["comparison"]["previous"] == str(out / "run-0003")
    for name in ("metrics.json", "report.html", "dataset/manifest.json"):
        assert (out / name).read_bytes() == (out / "run-0005" / name).read_bytes()
    assert "Against" in (out / "report.html").read_text()


def test_no_image_changes_its_split_and_no_class_its_number(weeks):
    _, out, outcomes, _ = weeks
    splits = {}
    for folder in sorted(out.glob("run-0*")):
        dataset = shardline.open(folder / "dataset")
        for name, split in dataset.splits.items():
            for record in dataset.records(name, range(split.records)):
                assert splits.setdefault(record.encoded, name) == name
    assert [each.json["classes"] for each in outcomes[:3]] == [
        ["blue", "green", "red"],
        ["blue", "green", "crimson"],
        ["blue", "green", "crimson", "amber"],
    ]
    assert "comparison" not in outcomes[0].json
    assert outcomes[1].json["comparison"]["renamed"] == {"red": "crimson"}
    assert outcomes[2].json["comparison"]["new"] == ["amber"]


def test_every_command_takes_the_accepted_model(weeks, tmp_path):
    source, out, *_ = weeks
    accepted, photo = out / "run-0005", source / "crimson/1-0.jpg"
    answers = [run("predict", model, photo) for model in (out, accepted, out / "run-0002")]
    assert answers[0] == answers[1] != answers[2]
    assert run("evaluate", out, out / "dataset") == run("evaluate", accepted, out / "dataset")
    assert shardline.load(out / "run-0001").class_names == ["blue", "green", "red"]
    assert describe("export", out, tmp_path / "a.onnx")["output"] == str(accepted / "model")
    for command in ("train", "embed"):
        described = describe(command, out / "dataset", tmp_path, "--weights", out)
        assert described["request"]["earlier_model"] == str(accepted / "model")
    first = planned("train", out / "dataset", tmp_path, "--weights", out / "run-0001")
    assert first["options"]["size"] == 8


def test_compare_agrees_with_evaluate(weeks):
    _, out, *_ = weeks
    good, bad = out / "run-0003", out / "run-0004"
    compared = run("compare", good, bad)
    assert compared == json.loads((bad / "comparison.json").read_text())
    before, now = (run("evaluate", m, bad / "dataset")["test"]["accuracy"] for m in (good, bad))
    assert compared["accuracy"] == pytest.approx({"previous": before, "now": now})
    assert compared["interval"][0] < now - before < compared["interval"][1] < 0
    assert len(compared["changed"]) == compared["now_right"] + compared["now_wrong"]
    assert run("compare", bad, good, weeks[0])["verdict"] == "better"
    assert run("compare", good, good)["verdict"] == "unclear"


def test_accept_overrides_and_rolls_back(weeks, copy):
    for name in ("run-0004", "run-0001"):
        shardline.accept(copy / name)
        assert is_model_of(copy, name)
        assert describe("predict", copy, "a.jpg")["output"] == str(copy / name / "model")
    assert "no finished run" in cli("accept", copy / "run-0009", status=1).stderr


def test_a_run_that_has_lost_a_class_is_refused(weeks, copy, tmp_path):
    source = shutil.copytree(weeks[0], tmp_path / "photos")
    shutil.rmtree(source / "amber")
    assert "lost amber" in outcome_of("run", source, copy, *GOOD).failure
    assert "lost amber" in cli("run", source, copy, *GOOD, status=1).stderr
    options = {"model": SMOOTH[1], "size": 8, "batch_size": 16, "epochs": 8, "learning_rate": 0.1}
    assert not shardline.run(source, copy, **options)["accepted"]
    assert is_model_of(copy, "run-0005")


def test_a_run_that_cannot_be_compared_is_refused(weeks, copy, tmp_path):
    source = shutil.copytree(weeks[0], tmp_path / "photos")
    assert (
        "could not be compared" in outcome_of("run", source, copy, *GOOD, "--split=train=1").failure
    )
    assert is_model_of(copy, "run-0005")


def test_in_a_bucket(weeks, strict_gcs, tmp_path):
    out = strict_gcs.upload(weeks[1], "out")
    shardline.accept(f"{out}/run-0002")
    assert strict_gcs.files("out/model") == strict_gcs.files("out/run-0002/model")
    assert strict_gcs.files("out/dataset") == strict_gcs.files("out/run-0002/dataset")
    source = shutil.copytree(weeks[0], tmp_path / "photos")
    add_photos(source, 6, 2, blue=BLUE)
    assert run("run", source, out, *GOOD)["accepted"]
    assert strict_gcs.files("out/model") == strict_gcs.files("out/run-0006/model")


def test_advise_takes_a_runs_metrics(weeks):
    out = weeks[1]
    flags = {"model": "trainer:smooth", "gflops": 0.01, "calibrate": out / "metrics.json"}
    assert shardline.advise(out / "dataset", **flags)["calibrated"]
