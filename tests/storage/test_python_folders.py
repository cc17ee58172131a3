"""Python's folders and locks, on the engine's storage."""

import contextlib
import os
import pickle
import random
import signal
import subprocess
import sys

import pytest

from shardline._base.environment import environment
from shardline._base.errors import ShardlineError, UnavailableError, UsageError
from shardline._storage import lock
from shardline._storage.folders import open_file, open_folder
from shardline._storage.lock import lock_output

LARGE = random.Random(0).randbytes(17 << 20)  # Three chunks of an upload.


@pytest.fixture(params=["disk", "fake_gcs", "strict_gcs"])
def folder(request, tmp_path):
    root = tmp_path if request.param == "disk" else request.getfixturevalue(request.param)
    return open_folder(str(root / "out"))


@pytest.fixture
def server(strict_gcs, monkeypatch):
    monkeypatch.setenv("SHARDLINE_GCS_RETRY_SECONDS", "0.001")
    return strict_gcs.server


def test_files_are_written_replaced_listed_and_deleted(folder):
    assert (folder.names(), folder.has("a"), folder.read_text("a")) == ([], False, None)
    folder.write_text("a", "old")
    folder.write_text("a", "né\r\n")
    (folder / "b c").write_text("é", "")
    with folder.create("large") as path:
        path.write_bytes(LARGE)
        assert not folder.has("large")

    copy = pickle.loads(pickle.dumps(folder))
    assert copy.names() == ["a", "b c/é", "large"]
    assert (copy.read_text("a"), copy.read_text("b c/é"), copy.has("b c")) == ("né\r\n", "", False)
    with copy.read("large") as path:
        assert path.read_bytes() == LARGE
    copy.delete("a")
    copy.delete("a")
    with pytest.raises(ShardlineError, match=r"cannot read .*/a: No such"), copy.read("a") as path:
        path.read_bytes()


def test_a_write_that_fails_leaves_what_was_there(folder):
    folder.write_text("a", "old")
    with contextlib.suppress(KeyError), folder.create("a") as path:
        path.write_text("new")
        raise KeyError
    with contextlib.suppress(KeyError), folder.create_folder("b") as inner:
        inner.write_text("c", "new")
        raise KeyError
    assert (folder.names(), folder.read_text("a")) == (["a"], "old")


def test_writers_in_one_folder_keep_apart(folder):
    with folder.create("a") as first, folder.create("b") as second, folder.create("b") as third:
        for path, text in (first, "1"), (second, "2"), (third, "3"):
            path.write_text(text)
    assert [folder.read_text(name) for name in folder.names()] == ["1", "2"]


WRITER = """
import os, sys
from shardline._storage.folders import open_folder
with open_folder(sys.argv[1]).create_folder("1") as inner, inner.create("b") as second:
    with open_folder(sys.argv[1]).create("a") as first:
        first.write_text("a"), second.write_text("b")
        if sys.argv[2] == "killed":
            os.kill(os.getpid(), 9)
"""


def test_repeating_a_killed_write_leaves_nothing_else(folder, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    with environment(TMPDIR=str(scratch)):
        command = [sys.executable, "-c", WRITER, str(folder)]
        assert subprocess.run([*command, "killed"]).returncode == -signal.SIGKILL
        assert folder.names() == []
        subprocess.run([*command, "whole"], check=True)
    assert folder.names() == ["1/b", "a"]
    assert not any(scratch.iterdir())
    assert folder.is_in_bucket or {p.name for p in (tmp_path / "out").iterdir()} == {"1", "a"}


@pytest.mark.parametrize("location", ["gs://photos", "gs:///a/b", "s3://photos/a"])
def test_a_place_that_cannot_hold_a_file_is_refused(location):
    with pytest.raises(UsageError):
        open_file(location)


def test_an_outage_is_waited_out_once(strict_gcs, server, capsys):
    folder = open_folder(strict_gcs / "out", outage=0.3)
    with server.outage():
        with pytest.raises(UnavailableError, match="503"):
            folder.names()
        tried = server.faults.total()
        with pytest.raises(UnavailableError):
            open_folder(strict_gcs / "other", outage=0.3).has("a")
        with pytest.raises(UnavailableError):
            open_folder(strict_gcs / "logs", outage=0).write_text("a", "")
        assert server.faults.total() == tried + 2 > 3
    assert capsys.readouterr().err.count("storage is unavailable") == 1  # On sys.stderr.
    assert folder.names() == []


def test_an_upload_rides_out_an_outage_that_begins_half_way(strict_gcs, server, tmp_path):
    def fail_many_times(request):
        is_under_way = any(session.data for session in server.sessions.values())
        return "503" if is_under_way and server.faults.total() < 13 else None

    server.choose_fault = fail_many_times
    (heartbeat := tmp_path / "heartbeat").touch()
    os.utime(heartbeat, (0, 0))
    folder = open_folder(strict_gcs / "out")
    with environment(SHARDLINE_HEARTBEAT=str(heartbeat)), folder.create("large") as path:
        path.write_bytes(LARGE)
    assert server.faults.total() == 13  # More than the usual retries.
    assert strict_gcs.files("out") == {"large": LARGE}
    assert heartbeat.stat().st_mtime  # Waiting is no stall.


def test_a_second_holder_is_refused_until_the_first_has_left(folder):
    with lock_output(folder):
        rival = lock_output(folder)
        with pytest.raises(ShardlineError, match=rf"another run \(process {os.getpid()} "), rival:
            pass
    with lock_output(folder):
        assert folder.names() == [".lock"]
    assert folder.names() == []


@pytest.fixture
def on_other_machines(fake_gcs, monkeypatch, tmp_path):
    """Gives a function that takes the lease, with no temporary file in common."""
    names = (tmp_path / str(number) for number in range(1000))
    monkeypatch.setattr(lock, "_sign_of_life", lambda token: next(names))
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0.1)
    return lambda: lock_output(open_folder(fake_gcs / "out"))


def test_a_lease_is_kept_while_its_holder_lives(on_other_machines):
    with on_other_machines() as held:
        with pytest.raises(ShardlineError, match="another run"), on_other_machines():
            pass
        held.confirm()
    with on_other_machines():
        pass


def test_a_silent_holder_is_replaced_and_writes_no_more(on_other_machines, monkeypatch, fake_gcs):
    monkeypatch.setattr(lock, "EXPIRY_SECONDS", 0.5)
    with monkeypatch.context() as paused, contextlib.ExitStack() as second:
        paused.setattr(lock.Lease, "_keep_renewing", lambda self: None)
        with on_other_machines() as sleeper:
            successor = second.enter_context(on_other_machines())
            with pytest.raises(ShardlineError, match="took over"):
                sleeper.confirm()
        assert list(fake_gcs.files("out")) == [".lock"]
        successor.confirm()


def test_a_renewal_whose_reply_was_lost_keeps_the_lease(strict_gcs, monkeypatch):
    monkeypatch.setattr(lock, "EXPIRY_SECONDS", 0)  # So that each confirmation renews.
    with lock_output(open_folder(strict_gcs / "out")) as held:
        landed = strict_gcs.server.put(
            strict_gcs.name, "out/.lock", strict_gcs.files("out")[".lock"]
        )
        held.confirm()
        assert strict_gcs.blobs["out/.lock"].generation > landed.generation
