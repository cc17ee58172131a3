"""Steps that block say how long they have taken, and how far they are."""

import io
import re
import shutil
import sys
import threading
from types import SimpleNamespace

import pytest

from shardline import job
from shardline._base import waiting
from shardline._base.console import say
from shardline.beam.logs import stderr_to
from shardline.beam.progress import PackProgress
from support import ROOT


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def hurried(monkeypatch):
    for name in ("TERMINAL_PAUSES", "LOG_PAUSES"):
        monkeypatch.setattr(waiting, name, (0.001, 0.001))


class Detail:
    """It fails the first time."""

    def __init__(self):
        self._calls, self._was_shown = 0, threading.Event()

    def __call__(self):
        self._calls += 1
        if self._calls == 1:
            raise OSError("the bucket is down")
        if self._calls == 3:
            self._was_shown.set()
        return "half way"

    def await_showing(self):
        assert self._was_shown.wait(60)


def test_a_quick_step_adds_nothing_to_a_log(capsys):
    with waiting.waiting("Loading"):
        pass
    assert not capsys.readouterr().err


def test_a_terminal_is_told_at_once_and_is_left_clear(hurried, monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    with waiting.waiting("Loading", detail := Detail()):
        detail.await_showing()
    _, first, second, third, *_, last = sys.stderr.getvalue().split("\r\x1b[K")
    assert (first, last) == ("Loading", "")
    assert re.fullmatch(r"Loading, [\d:]+ so far", second)
    assert re.fullmatch(r"Loading, [\d:]+ so far: half way", third)


def test_a_result_does_not_run_on_from_a_progress_line(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr("shardline.beam.launch.run", lambda _: say("99%", passing=True))
    job.run({"version": job.VERSION, "command": "pack"})
    assert sys.stderr.getvalue().endswith("99%\r\x1b[K")


def test_progress_gets_past_beams_log(hurried, tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(sys, "stderr", sys.__stderr__)
    with stderr_to(tmp_path / "log"), waiting.waiting("Packing", detail := Detail()):
        say("Traceback")
        detail.await_showing()
    shown, logged = capfd.readouterr().err, (tmp_path / "log").read_text()
    assert ("half way" in shown, "Traceback" in shown, "Traceback" in logged) == (True, False, True)


def test_the_time_left_leaves_out_the_start_and_earlier_work(monkeypatch):
    clock = iter([0, 300, 600, 660, 700])
    monkeypatch.setattr(waiting, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    countdown = waiting.Countdown("shards")
    assert [countdown.at(done, 100) for done in (40, 40, 50, 60, 100)] == [
        "40 of 100 shards",
        "40 of 100 shards",
        "50 of 100 shards",
        "60 of 100 shards; 0:04:00 left",
        "100 of 100 shards",
    ]


def test_a_packs_progress_is_read_from_its_folder(tmp_path):
    progress = PackProgress(str(tmp_path))
    assert "listing" in progress()
    shutil.copytree(ROOT / "tests/fixtures/unfinished1/dataset", tmp_path, dirs_exist_ok=True)
    (tmp_path / "sources/train-00001-of-00002.receipt.json").unlink()
    assert progress() == "1 of 2 shards"
