"""Options and job descriptions: the same from both fronts."""

import dataclasses
import inspect
import re
import subprocess
import sys

import pytest

import shardline
from shardline._training import plan
from support import PROGRAM, ROOT, class_folders, cli, write
from trainer import describe

COMMANDS = (
    "pack verify inspect audit advise train evaluate predict export embed run submit status cancel"
)


def test_python_flags_and_a_config_file_describe_the_same_job(tmp_path):
    flags = ("--epochs", 3, "--no-flip", "--learning-rate", "1e-3", "--outage", "1h")
    text = b'[train]\nepochs = 3\nno-flip = true\nlearning_rate = 1e-3\noutage = "60m"\n'
    config = write(tmp_path / "c.toml", text)
    expected = describe("train", "ds", "out", "--json", *flags)
    assert expected["request"]["runtime"]["outage"] == 3600
    assert describe("train", "ds", "out", "--json", "--config", config) == expected
    assert shardline.train("ds", "out", config=config, dry_run=True) == expected
    keywords = {"epochs": 3, "no_flip": True, "learning_rate": 1e-3, "outage": 3600}
    assert shardline.train("ds", "out", **keywords, dry_run=True) == expected


@pytest.mark.parametrize("command", COMMANDS.split())
def test_every_flag_is_a_keyword(command):
    flags = set(re.findall(r"^  (?:-\w,)?--([a-z0-9-]+)", cli(command, "--help-all").stdout, re.M))
    programs_own = {"help", "help-all", "json", *(["format"] if command == "predict" else [])}
    function = getattr(shardline, command)
    for flag in flags - programs_own:
        assert flag.replace("-", "_") in inspect.signature(function).parameters
    assert "config: Take options from a TOML file" in function.__doc__


def test_the_generated_types_are_current():
    script = [sys.executable, ROOT / "scripts/support/generate_options.py", "--print"]
    committed = (ROOT / "python/shardline/_options.py").read_text()
    assert subprocess.check_output(script, text=True) == committed, "run scripts/setup"


def test_a_missing_option_has_the_value_from_before_it_existed(monkeypatch):
    later = dataclasses.make_dataclass("Options", [("epochs", int), ("erase", float, 0.0)])
    monkeypatch.setattr(plan, "Options", later)
    assert plan.option_changes({"epochs": 5}, {"epochs": 5, "erase": 0.0}) == []
    assert plan.option_changes({"epochs": 5, "erase": 0.0}, {"epochs": 5}) == []
    assert plan.option_changes({"epochs": 5}, {"epochs": 5, "erase": 0.1}) == [
        "erase was 0.0, now 0.1"
    ]
    assert plan.option_changes({"epochs": 5, "newer": 1}, {"epochs": 5}) == [
        "newer was 1, now None"
    ]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("jobs")
    cli("pack", class_folders(root / "in", {"a": 10, "b": 10}), root / "ds")
    return root / "ds"


@pytest.mark.parametrize(
    "arguments",
    ["inspect DS --json", "verify DS", "audit DS --json", "advise DS", "--version", "pack --help"],
)
def test_a_result_that_cannot_be_written_is_a_failure(dataset, arguments):
    words = [dataset if word == "DS" else word for word in arguments.split()]
    with open("/dev/full", "w") as full:  # noqa: PTH123
        ended = subprocess.run([PROGRAM, *words], stdout=full, stderr=subprocess.PIPE, text=True)
    assert ended.returncode == 1
    assert "cannot write the result to standard output: No space left" in ended.stderr


@pytest.mark.parametrize("flag", ["--config", "--catalogue", "--calibrate"])
def test_a_huge_settings_file_is_refused_unread(dataset, tmp_path, flag):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(10**12)
    assert "the limit is" in cli("advise", dataset, flag, tmp_path / "huge", status=2).stderr
