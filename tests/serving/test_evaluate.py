"""`evaluate` by slice and by image, and the thresholds that it scores with."""

import csv

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score, precision_recall_curve

import shardline
from trainer import COLOURS, SMOOTH, colour_dataset, run, tinted


def test_slices_and_every_answer(tmp_path):
    dataset, model = colour_dataset(tmp_path, train=12, test=6), tmp_path / "out"
    run("train", dataset, model, *SMOOTH, "--epochs", 2, "--batch-size", 8)
    names = list(COLOURS)
    rows = [
        {
            "bytes": tinted([9, i], COLOURS[names[i % 3]]),
            "path": f"={i}",
            "label": names[i % 7 % 3],
            "site": "ab"[i % 2],
            "age": i,
            "day": 20240101 + i * 3 // 4,
        }
        for i in range(40)
    ]
    shardline.pack(rows, tmp_path / "ds", split="train=1")
    figures = shardline.evaluate(
        model, tmp_path / "ds", by="site", per_image=tmp_path / "each.csv"
    )["train"]
    with (tmp_path / "each.csv").open() as file:
        answers = {int(row["path"].removeprefix("'=")): row for row in csv.DictReader(file)}
    assert [answers[i]["label"] for i in range(40)] == [row["label"] for row in rows]
    assert np.mean([row["correct"] == "1" for row in answers.values()]) == figures["accuracy"]
    for start, site in enumerate("ab"):
        truth, given = (
            [answers[i][key] for i in range(start, 40, 2)] for key in ("label", "class")
        )
        assert figures["slices"][site]["balanced_accuracy"] == pytest.approx(
            balanced_accuracy_score(truth, given)
        )
    ages = shardline.evaluate(model, tmp_path / "ds", by="age")["train"]["slices"]
    assert {name: row["count"] for name, row in ages.items()} == dict.fromkeys(
        ["0 to 9", "10 to 19", "20 to 29", "30 to 39"], 10
    )
    days = shardline.evaluate(model, tmp_path / "ds", by="day")["train"]["slices"]
    assert (len(days), min(days)) == (4, "20240101 to 20240107")
    with pytest.raises(shardline.UsageError, match="Did you mean site"):
        shardline.evaluate(model, tmp_path / "ds", by="sitte")


def test_thresholds_give_each_class_its_best_f1_on_validation(tmp_path):
    random = np.random.default_rng(0)
    rows = []
    for i in range(120):
        present = [
            name
            for name, share in zip(COLOURS, (0.5, 0.3, 0.15), strict=True)
            if random.random() < share
        ]
        image = tinted(i, *(COLOURS[name] for name in present), (0, 0, 0))
        rows.append(
            {"bytes": image, "label": present, "split": "train" if i < 40 else "validation"}
        )
    shardline.pack(rows, tmp_path / "ds")
    run("train", tmp_path / "ds", tmp_path / "out", *SMOOTH, "--epochs", 1, "--batch-size", 8)
    answers = run("predict", tmp_path / "out", tmp_path / "ds", "--split=validation")["predictions"]
    truths = [rows[int(answer["path"][4:]) - 1]["label"] for answer in answers]
    for name in COLOURS:
        truth = [name in labels for labels in truths]
        scores = [next(c["probability"] for c in a["top"] if c["class"] == name) for a in answers]
        precision, recall, _ = precision_recall_curve(truth, scores)
        best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))
        assert f1_score(truth, [name in answer["labels"] for answer in answers]) == pytest.approx(
            best, abs=0.02
        )
    figures = shardline.evaluate(tmp_path / "out", tmp_path / "ds")["validation"]
    truth, given = (
        [[name in labels for name in COLOURS] for labels in each]
        for each in (truths, [answer["labels"] for answer in answers])
    )
    assert figures["f1_at_thresholds"] == pytest.approx(f1_score(truth, given, average="micro"))
