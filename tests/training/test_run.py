"""The whole path, through the program."""

import json

from support import cli, cli_json, rejections


def test_the_demo_packs_learns_and_predicts(tmp_path):
    result = cli_json("demo", tmp_path, "--epochs", 6)
    assert result["pack"]["packed"] == 1505
    assert sorted(rejections(tmp_path / "dataset")) == [
        "circle/cut-short.jpg",
        "cross/empty.jpg",
        "ring/not-found.jpg",
    ]
    test = json.loads((tmp_path / "metrics.json").read_text())["test"]
    assert test["count"] == result["pack"]["splits"]["test"]["records"]
    assert test["accuracy"] > 0.8  # Chance is 0.2.
    assert "ring" in cli("predict", tmp_path, tmp_path / "images/ring/000.jpg").stdout.replace(
        "images/ring", ""
    )
