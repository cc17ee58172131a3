"""Every long step says how far it is, on a terminal and in a log."""

import io
import os
import queue
import subprocess
import sys
import types
from pathlib import Path

import pytest

import shardline
from shardline._base import progress
from shardline._base.progress import Progress
from shardline._vertex.replica import failing_when_stalled
from support import ROOT
from trainer import colour_dataset, smooth


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty = lambda: is_terminal
        self._lines = queue.Queue()

    def write(self, text):
        self._lines.put(text)
        return super().write(text)

    def wait_for(self, text):
        lines = (self._lines.get(timeout=60) for _ in range(5000))
        assert text in lines


@pytest.fixture
def clock(monkeypatch):
    """It moves only when it is set."""
    clock = types.SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "refresh_seconds", lambda: 0.005)
    return clock


@pytest.fixture
def steps(monkeypatch):
    """Those that have ended, by name."""
    ended, end = {}, Progress.__exit__

    def note(step, *failure):
        ended[step._work] = step
        end(step, *failure)

    monkeypatch.setattr(Progress, "__exit__", note)
    return ended


def test_a_log_gets_the_time_so_far_and_then_the_time_left(clock, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "stderr", log := Screen(is_terminal=False))
    with Progress("Scoring", 1000, "images") as step:
        (heartbeat := tmp_path / "heartbeat").touch()
        os.utime(heartbeat, (0, 0))
        monkeypatch.setenv("SHARDLINE_HEARTBEAT", str(heartbeat))
        for clock.now in range(31, 61):
            so_far = "1m 00s" if clock.now == 60 else f"{clock.now}s"
            log.wait_for(f"Scoring: 0 of 1,000 images (0%), {so_far} so far\n")
        assert not heartbeat.stat().st_mtime  # Or a step that hangs would never be ended.
        step.advance(100)  # The first batch has compiled, and says nothing of the speed.
        clock.now = 70
        step.advance(100)
        log.wait_for("Scoring: 200 of 1,000 images (20%), 10/s, 1m 20s left\n")
        assert heartbeat.stat().st_mtime


def test_a_terminal_shows_one_of_nested_steps_and_is_left_clean(clock, monkeypatch):
    clear = "\r\x1b[K"
    monkeypatch.setattr(sys, "stderr", terminal := Screen(is_terminal=True))
    with Progress("Checking", 4) as outer, Progress("Fitting", 2) as inner:
        clock.now = 5
        inner.advance()
        terminal.wait_for(f"{clear}Fitting: 1 of 2 (50%), 5.0s left")
        outer.advance()
        terminal.wait_for(f"{clear}Checking: 1 of 4 (25%), 15s left")
    assert terminal.getvalue().endswith(clear)
    assert "\n" not in terminal.getvalue()


def test_a_download_from_hugging_face_is_counted(steps, monkeypatch):
    import huggingface_hub

    from shardline._model import downloads

    def download(repo_id, filename, tqdm_class):
        with tqdm_class(total=8e6, initial=2e6, desc=filename, unit="B") as bar:
            bar.update(3e6)
        return f"{repo_id}/{filename}"

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with downloads.with_progress():
        assert huggingface_hub.hf_hub_download(repo_id="a/b", filename="c") == "a/b/c"
    assert huggingface_hub.hf_hub_download is download
    assert (steps["Downloading c"].done, steps["Downloading c"].total) == (5e6, 8e6)


def test_the_engines_silent_work_in_another_process_is_a_sign_of_life():
    code = "import shardline, sys; shardline.verify(sys.argv[1], progress=False)"
    with failing_when_stalled(600, print):
        os.utime(heartbeat := Path(os.environ["SHARDLINE_HEARTBEAT"]), (0, 0))
        dataset = ROOT / "tests/fixtures/version1/dataset"
        subprocess.run([sys.executable, "-c", code, dataset], check=True)
        assert heartbeat.stat().st_mtime


@shardline.pretrained
def pretrained(num_classes, size):
    return smooth(num_classes, size)


def test_each_step_of_a_run_is_shown_and_counts_to_its_total(steps, tmp_path):
    colour_dataset(tmp_path, train=8, validation=10)
    flags = {"model": pretrained, "size": 8, "batch_size": 6, "epochs": 1, "keep_head": True}
    shardline.run(tmp_path / "images", tmp_path / "out", **flags)
    uncounted = {name for name, step in steps.items() if not step.total}
    assert uncounted == {
        *("Reading features", "Compiling and taking the first step", "Exporting the model"),
        *("Clustering features", "Writing the report"),
    }
    assert {
        name: steps[name].done / steps[name].total for name in steps.keys() - uncounted
    } == dict.fromkeys(
        (
            *("Listing train", "Listing validation", "Computing features", "Fitting a head"),
            *("Calibrating", "Scoring train", "Scoring validation", "Checking labels"),
            *("Finding outliers", "Reducing features", "Indexing features", "Finding neighbours"),
            "Noting what the images look like",
        ),
        1,
    )
