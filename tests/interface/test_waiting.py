"""Steps that block say how long they have taken, and how far they are."""

import functools
import io
import re
import shutil
import sys
import threading
import time
from types import SimpleNamespace
from unittest import mock

from shardline import job
from shardline._base import progress, waiting
from shardline._base.console import say
from shardline._dataflow.launch import pack_progress
from shardline._dataflow.logs import stderr_to
from support import ROOT


class Terminal(io.StringIO):
    def isatty(self):
        return True


def await_line(read):
    deadline, shown = time.monotonic() + 60, ""
    while not re.search(r"Packing: [\d.]+s so far; half way", shown := shown + read()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return shown


def test_a_question_that_fails_is_asked_again(eager_progress, capsys):
    detail = mock.Mock(side_effect=[OSError("the bucket is down"), "half way"])
    with waiting.waiting("Packing", detail):
        assert "Traceback" not in await_line(lambda: capsys.readouterr().err)


def test_a_result_does_not_run_on_from_a_progress_line(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr("shardline._dataflow.launch.run", lambda _: say("99%", passing=True))
    job.run({"version": job.JOB_VERSION, "command": "pack"})
    assert sys.stderr.getvalue().endswith("99%\r\x1b[K")


def test_progress_gets_past_beams_log(eager_progress, tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(sys, "stderr", sys.__stderr__)
    with stderr_to(tmp_path / "log"), waiting.waiting("Packing", lambda: "half way"):
        say("Traceback")
        assert "Traceback" not in await_line(lambda: capfd.readouterr().err)
    assert (tmp_path / "log").read_text() == "Traceback\n"


def test_the_time_left_leaves_out_the_start_and_earlier_work(eager_progress, monkeypatch):
    clock, lines, seen_all = (
        SimpleNamespace(now=0, monotonic=lambda: clock.now),
        [],
        threading.Event(),
    )
    sightings = [(0, 40), (300, 40), (600, 50), (660, 60)]

    def detail():
        lines.append(str(progress._under_way[0]))
        if not sightings:
            seen_all.set()
        clock.now, done = sightings.pop(0)
        return done, 100

    monkeypatch.setattr(progress, "time", clock)
    with waiting.waiting("Packing", detail):
        assert seen_all.wait(60)
    assert lines[2:5] == [
        "Packing: 40 of 100 shards (40%), 5m 00s so far",
        "Packing: 50 of 100 shards (50%), 10m 00s so far",
        "Packing: 60 of 100 shards (60%), 4m 00s left",
    ]


def test_a_packs_progress_is_read_from_its_folder(tmp_path):
    asked = functools.partial(pack_progress, str(tmp_path))
    assert "listing" in asked()
    shutil.copytree(ROOT / "tests/fixtures/unfinished1/dataset", tmp_path, dirs_exist_ok=True)
    (tmp_path / "sources/train-00001-of-00002.receipt.json").unlink()
    assert asked() == (1, 2)
