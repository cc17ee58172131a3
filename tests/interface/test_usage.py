"""What a newcomer meets: help, typos, missing extras and Ctrl-C."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import shardline
from beam_support import wait_for
from shardline import _native
from support import PROGRAM, class_folders, cli, write


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("usage")
    cli("pack", class_folders(root / "in", {"a": 30, "b": 30}), root / "ds")
    return root / "ds"


def test_every_commands_help_has_an_example_and_is_short():
    commands = re.findall(r"^  ([a-z]+)  ", cli("--help").stdout, re.MULTILINE)
    assert len(commands) == 17
    for command in commands:
        page = cli(command, "--help").stdout
        assert f"Example:\n  shardline {command}" in page
        assert len(page.splitlines()) <= 32  # A screen.


def sections_of(*command):
    """The first word of each row of the help, by heading."""
    page = cli(*command, "--help-all" if command else "--help").stdout
    assert max(map(len, page.splitlines())) <= 100
    sections = re.findall(r"^(\S.*):\n((?: .*\n)+)", page, re.MULTILINE)
    return {title: re.findall(r"^  (\S+)", rows, re.MULTILINE) for title, rows in sections}


def test_the_help_leads_with_run():
    sections = sections_of()
    assert list(sections)[:2] == ["Example", "Start here"]
    assert sections["Start here"][0] == "run"
    assert "Example:\n  shardline run photos/ out/" in cli(status=2).stderr


def test_every_command_puts_a_few_options_first_and_lists_each_option_once():
    for command, options in json.loads(_native.declarations())["commands"].items():
        sections = sections_of(command)
        assert list(sections)[:3] == ["Example", "Arguments", "Common options"], command
        assert 1 <= len(sections["Common options"]) <= 8, command
        shown = [row.split(",")[-1] for rows in list(sections.values())[2:] for row in rows]
        flags = [f"--{o['key'].replace('_', '-')}" for o in options if not o["positional"]]
        assert sorted(shown) == sorted([*flags, "--help", "--help-all"]), command
    assert sections_of("run")["Common options"][:3] == ["--model", "--epochs", "--size"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("pakc a b", "pack"),
        ("pack a b --resiz 256", "--resize"),
        ("pack a b --max_rejected=1%", "--max-rejected"),
        ("pack a b --split train=0.9,tset=0.1", "test"),
        ("audit a --htm b", "--html"),
        ("train a b --epoch 3", "--epochs"),
        ("train a b --model resnet5O", "resnet50"),
        ("run a b --batchsize 8", "--batch-size"),
    ],
)
def test_a_typo_gets_a_suggestion(typed, meant):
    assert f"Did you mean {meant}?" in cli(*typed.split(), status=2).stderr


def test_typos_in_python_and_in_a_config_file(dataset, tmp_path):
    opened = shardline.open(dataset)
    for meant, call in {
        "validation": lambda: opened.batches("val"),
        "train": lambda: opened.records("trian", [0]),
        "imagenet": lambda: opened.batches(augment="ImageNet"),
        "augment": lambda: opened.tf_dataset(augmentation="none"),
        "resize": lambda: shardline.pack("a", "b", resise=256),
    }.items():
        with pytest.raises(shardline.UsageError, match=rf"Did you mean {meant}\?"):
            call()
    config = write(tmp_path / "c.toml", b"qualty = 80")
    assert "Did you mean --quality?" in cli("pack", "a", "b", "--config", config, status=2).stderr


@pytest.mark.parametrize(
    ("absent", "extra", "use"),
    [
        ("tensorflow", "train", "shardline.open(sys.argv[1]).tf_dataset()"),
        ("tensorflow", "train", "sys.exit(job.main([sys.argv[2]]))"),
        ("apache_beam", "beam", "import shardline.beam"),
    ],
)
def test_a_missing_extra_names_its_line(dataset, tmp_path, absent, extra, use):
    description = cli("train", dataset, tmp_path, "--dry-run").stdout
    script = (
        f"import sys, shardline; from shardline import job; sys.modules['{absent}'] = None; {use}"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, dataset, description], capture_output=True, text=True
    )
    assert f'pip install "shardline[{extra}]"' in process.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("broken", "extra", "use"),
    [
        ("tensorflow", "train", "shardline.open(sys.argv[1]).tf_dataset()"),
        ("tensorflow", "train", "shardline.train(sys.argv[1], 'out')"),
        ("jax", "jax", "shardline.train(sys.argv[1], 'out', backend='jax')"),
    ],
)
def test_a_package_that_fails_to_load_is_named_with_its_cause(
    dataset, tmp_path, broken, extra, use
):
    write(tmp_path / f"{broken}.py", b"raise TypeError('wrong NumPy')")
    command = [sys.executable, "-c", f"import sys, shardline; {use}", dataset]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert process.stderr.endswith(
        f'fails to load (TypeError: wrong NumPy). Run: pip install "shardline[{extra}]"\n'
    )


def test_the_bare_program_says_when_python_lacks_the_package(dataset, tmp_path):
    program = Path(shardline.__file__).parent / "bin/shardline"
    (tmp_path / "python3").symlink_to(Path(sys.executable).resolve())
    process = subprocess.run(
        [program, "train", dataset, "out"],
        env={"PATH": str(tmp_path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert 'pip install ".[train]"' in process.stderr


@pytest.mark.parametrize("command", ["verify", "audit", "inspect"])
def test_ctrl_c_ends_a_command_that_waits_on_a_bucket(dataset, strict_gcs, command):
    url = strict_gcs.upload(dataset, "ds")
    strict_gcs.server.latency = 30
    with subprocess.Popen([PROGRAM, command, url], stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: strict_gcs.server.connections, process)
        os.kill(process.pid, signal.SIGINT)
        assert "Run the same command" in process.stderr.read()
    assert process.returncode == -signal.SIGINT
