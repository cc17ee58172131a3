"""A program written against the first release's Python modules still imports and calls them."""

import importlib
import inspect
import posixpath
import subprocess
import sys

import pytest

from support import ROOT

_, *SECTIONS = (ROOT / "tests/fixtures/python_names1.txt").read_text().split("\n\n")
NAMES = {module: lines for module, *lines in (s.strip().split("\n  ") for s in SECTIONS)}


def calls(parameters):
    """Calls that the old signature took. Each argument's value is its old name."""
    words = [word for word in parameters.split(", ") if word]
    star = next((i for i, word in enumerate(words) if word.startswith("*")), len(words))
    slash = words.index("/") if "/" in words else 0
    for least in False, True:
        given = [
            (i, word.rstrip("="))
            for i, word in enumerate(words)
            if word[0] not in "*/" and not (least and word.endswith("="))
        ]
        for end in slash, star:
            yield [name for i, name in given if i < end], {n: n for i, n in given if i >= end}


def fault_of(module, line):
    path, has_parameters, parameters = line.removesuffix(")").partition("(")
    class_name, _, name = path.rpartition(".")
    owner = getattr(module, class_name, None) if class_name else module
    if not hasattr(owner, name):
        return None if name in getattr(owner, "__dataclass_fields__", ()) else "it is gone"
    if not has_parameters:
        return None
    signature = inspect.signature(getattr(owner, name))
    if class_name and inspect.isfunction(inspect.getattr_static(owner, name)):
        signature = signature.replace(parameters=list(signature.parameters.values())[1:])
    for positional, named in calls(parameters):
        try:
            bound = signature.bind(*positional, **named)
        except TypeError as error:
            return str(error)
        for new, old in bound.arguments.items():
            if isinstance(old, str) and old != new:
                return f"{new} has the place of {old}"
    return None


@pytest.mark.parametrize("name", NAMES)
def test_each_name_is_where_it_was_and_takes_its_arguments(name):
    module = importlib.import_module(name)
    assert {line: fault for line in NAMES[name] if (fault := fault_of(module, line))} == {}


@pytest.mark.parametrize(
    ("line", "is_kept"),
    [
        ("join(a, *p)", True),
        ("relpath(path, start=)", True),
        ("absent", False),
        ("relpath(start, path)", False),
        ("relpath(path=)", False),
        ("relpath(path, *, root=)", False),
    ],
)
def test_the_check_tells_a_changed_signature(line, is_kept):
    assert (fault_of(posixpath, line) is None) == is_kept


def test_every_way_to_an_old_module_gives_the_new_one(monkeypatch):
    from shardline.vertex import service
    from shardline.vertex.launch import service as moved

    assert service is moved
    assert moved.__spec__.name == "shardline.vertex.launch.service"
    monkeypatch.setattr("shardline.vertex.service.JobService", "patched")
    assert moved.JobService == "patched"
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("shardline.vertex.absent")


def test_a_new_process_reads_the_first_releases_pickles():
    script = """
import pickle, sys
import shardline

assert shardline.packing.pack is shardline.pack
dataset, card = pickle.loads(sys.stdin.buffer.read())
print(dataset.classes, card.__module__)
"""
    folder = ROOT / "tests/fixtures/version1/dataset"
    pickled = f"(cshardline.dataset\nDataset\n(V{folder}\ntRcshardline.training.card\nCard\nt."
    printed = subprocess.check_output(
        [sys.executable, "-c", script], input=pickled.encode("raw_unicode_escape")
    )
    assert printed.decode() == "['blue', 'green', 'red'] shardline.training.model.card\n"
