"""Python exits cleanly whatever the engine is doing."""

import json
import subprocess
import sys

import pytest

import shardline
from support import ROOT, class_folders

IN_DAEMONS = ["batches", "records", "pack", "predict", "beam_step"]
IN_TF_DATA = ["tf_iterator", "tf_small_batches", "tf_repeated_and_prefetched", "tf_daemon"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("exit")
    shardline.pack(class_folders(root / "in", {"a": 150, "b": 150}), root / "ds", split="train=1")
    return root


def assert_clean_exits(folder, times, ways):
    command = [sys.executable, ROOT / "tests/helpers/exits.py", folder, str(times), *ways]
    statuses = json.loads(subprocess.check_output(command))
    assert statuses == {way: {"0": times} for way in ways}


def test_exit_while_a_daemon_thread_is_in_the_engine(folder):
    assert_clean_exits(folder, 3, IN_DAEMONS)


def test_exit_while_tf_data_reads_ahead(folder):
    assert_clean_exits(folder, 1, IN_TF_DATA)


@pytest.mark.slow
@pytest.mark.parametrize("way", IN_DAEMONS + IN_TF_DATA)
def test_a_hundred_exits(folder, way):
    assert_clean_exits(folder, 100, [way])
