"""Stand-ins for public datasets, as they are distributed. They lie outside the project."""

import csv
import shlex
import shutil

import numpy as np
import pytest

import shardline
from support import SHARED_DATA, attempt, cli, contents_of, pixels_of

CASES = SHARED_DATA.parent / "cases"


def cases(*outcomes):
    if not CASES.is_dir():
        return [pytest.param({}, marks=pytest.mark.skip(reason="needs ../shared/cases"))]
    with (CASES / "cases.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["outcome"] in outcomes]
    return [pytest.param(row, id=row["case"]) for row in rows]


@pytest.fixture
def pack(case, tmp_path, monkeypatch):
    monkeypatch.chdir(CASES / case["case"])
    return lambda: attempt("pack", *shlex.split(case["arguments"]), tmp_path / "ds")


def is_as_expected(case, dataset):
    if not (dataset / "manifest.json").exists():
        return False
    lines = (CASES / case["case"] / "expected.tsv").read_text().splitlines()
    found = contents_of(dataset)

    def is_there(path, labels, split):
        return any(
            f"/{path}".endswith(f"/{name}")
            and "+".join(sorted(its)) == labels
            and split in ("*", where)
            for name, (where, *its) in found.items()
        )

    return len(found) == len(lines) and all(is_there(*line.split("\t")) for line in lines)


@pytest.mark.parametrize("case", cases("right", "suggest", "stop"))
def test_labels_and_splits(case, pack, tmp_path):
    dataset = tmp_path / "ds"
    answer = pack()
    outcomes = [is_as_expected(case, dataset)]
    packed_at_once = dataset.exists()
    for command in answer.get("try", []):
        assert str(dataset) in command
        shutil.rmtree(dataset, ignore_errors=True)
        cli(*command)
        outcomes.append(is_as_expected(case, dataset))
    assert len(outcomes) <= 4
    if case["outcome"] == "stop" and not outcomes[0]:
        assert not packed_at_once
        assert "docs/data/recipes.md" in answer["error"]
    else:
        assert outcomes[0] if case["outcome"] == "right" else any(outcomes), answer


@pytest.mark.parametrize("case", cases("pixels"))
def test_pictures_survive(case, pack, tmp_path):
    answer = pack()
    if case["case"] != "motion-photo":
        assert "--" in answer["error"]
        assert not (tmp_path / "ds").exists()
        assert "try" not in attempt(*answer["try"][0])
    for name, pixels in pixels_of(tmp_path / "ds").items():
        assert np.ptp(pixels) > 150
        if case["case"] == "tiff-signed-ct" and name.startswith("a"):
            assert (np.diff(pixels[0, ::4].astype(int)) > 0).all()
    assert (
        sum(split["bytes"] for split in shardline.inspect(tmp_path / "ds")["splits"].values())
        < 9000
    )


@pytest.mark.parametrize("case", cases("serving"))
def test_the_exported_model_agrees_with_predict(case, pack, tmp_path):
    import tensorflow as tf

    pack()
    cli("train", tmp_path / "ds", tmp_path / "out", "--model=small", "--size=32", "--epochs=2")
    answers = shardline.predict(tmp_path / "out", CASES / case["case"] / "in")["predictions"]
    files = tf.stack([tf.io.read_file(answer["path"]) for answer in answers])
    model = tf.saved_model.load(str(tmp_path / "out/model"))
    served = model.serve(files)
    assert [name.decode() for name in served["class_name"].numpy()] == [a["class"] for a in answers]
    best = served["probabilities"].numpy().max(axis=1)
    # predict resizes in fixed point, as training did, so a pixel may be a level from TensorFlow's.
    assert best == pytest.approx([answer["probability"] for answer in answers], abs=2e-3)
