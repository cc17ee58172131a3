"""Packs that share a folder with slower ones, and with what the first release left there."""

import os
import shutil
import signal
import subprocess
import time

import pytest

import shardline
from support import PROGRAM, ROOT, cli, cli_json, encode, files_of, picture, rejections, write

FIRST = ROOT / "tests/fixtures/unfinished1/dataset"
STRATIFY = ["--stratify", "--shards", "2", "--label-separator", " "]

# Root reads any file, unless it gives up the right.
OBEYING_PERMISSIONS = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
PACK = [*(OBEYING_PERMISSIONS if os.geteuid() == 0 else []), PROGRAM, "pack"]


def snapshot(dataset):
    files = (path for path in dataset.rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def tagged_images(root):
    """The source of fixtures/unfinished1: 40 images of fixed size and time, 3 tags each."""
    rows = "path,label\n"
    for i in range(40):
        path = write(root / f"{i}.bmp", encode(picture(i, (8, 8)), "BMP"))
        os.utime(path, (1_700_000_000, 1_700_000_000))
        rows += f"{path.name},a{i % 4} b{i % 5} c{i % 3}\n"
    return write(root / "labels.csv", rows.encode())


def sizes(report):
    return [split["records"] for split in report["splits"].values()]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Enough work that a pack is still at it when it is stopped."""
    source = tmp_path_factory.mktemp("photos")
    photo = encode(picture(0, (800, 600)))
    for i in range(120):
        write(source / f"{i % 2}/{i:03}.jpg", photo)
    return source


def start_and_stop(command, dataset):
    """A pack that is stopped after saving its plan, with work left."""
    for _ in range(20):
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        while process.poll() is None and not (dataset / "sources/plan.json").exists():
            time.sleep(0.0002)
        process.send_signal(signal.SIGSTOP)
        if process.returncode is None:
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if not list(dataset.glob("*.tfrecord")):
            return process
        process.kill()
        process.communicate()
        shutil.rmtree(dataset)
    pytest.fail("the pack was never stopped in time")


@pytest.mark.parametrize("killed", [False, True])
def test_a_slower_pack_leaves_a_committed_dataset_alone(photos, tmp_path, killed):
    command = [*PACK, photos, tmp_path, "--shards=4", "--resize=500", "--threads=1"]
    unreadable = sorted(photos.glob("*/*"))[::20]
    for path in unreadable:
        path.chmod(0)
    with start_and_stop(command, tmp_path) as slow:
        try:
            subprocess.run(command, check=True, capture_output=True)
            committed = snapshot(tmp_path)
        finally:
            for path in unreadable:
                path.chmod(0o644)
            slow.send_signal(signal.SIGCONT)
        if killed:
            time.sleep(0.05)
            slow.kill()
        said, noted = slow.communicate()
    assert snapshot(tmp_path) == committed
    assert list(rejections(tmp_path).values()) == ["unreadable"] * 6
    cli("verify", tmp_path)
    if not killed:
        assert slow.returncode == 0
        assert b"finished first" in noted
        assert b"6 unreadable" in said


def test_a_slower_pack_says_that_it_was_overwritten(photos, tmp_path):
    command = [*PACK, photos, tmp_path, "--shards=4", "--resize=500", "--threads=1"]
    with start_and_stop(command, tmp_path) as slow:
        try:
            cli("pack", photos, tmp_path, "--overwrite")
            committed = snapshot(tmp_path)
        finally:
            slow.send_signal(signal.SIGCONT)
        assert b"taken over" in slow.communicate()[1]
    assert slow.returncode == 1
    assert snapshot(tmp_path) == committed


def test_the_next_pack_removes_the_shard_of_an_overwritten_pack_that_died(tmp_path):
    labels, dataset = tagged_images(tmp_path / "in"), tmp_path / "ds"
    cli("pack", labels, dataset, *STRATIFY)
    stray = dataset / "train-00000-of-00002.tfrecord"
    published_late = stray.read_bytes()
    again = ("pack", labels, dataset, *STRATIFY, "--shards=1")
    cli(*again, "--overwrite")
    write(dataset / "notes.txt", b"the user's own")
    committed = files_of(dataset)

    write(stray, published_late)
    assert cli_json(*again)["up_to_date"]
    assert files_of(dataset) == committed


def test_the_first_releases_unfinished_pack_keeps_its_split_until_overwritten(tmp_path):
    labels = tagged_images(tmp_path / "in")
    dataset = shutil.copytree(FIRST, tmp_path / "ds")
    assert "unreadable" in (dataset / "sources/train-00000-of-00002.jsonl").read_text()

    for up_to_date in (False, True):
        report = cli_json("pack", labels, dataset, *STRATIFY)
        assert (report["up_to_date"], report["rejected"], sizes(report)) == (up_to_date, 0, [40])
        assert any("--overwrite to split it anew" in warning for warning in report["warnings"])
    cli("verify", dataset)

    assert sizes(cli_json("pack", labels, dataset, *STRATIFY, "--overwrite")) == [32, 4, 4]
    shardline.pack(
        labels, tmp_path / "new", stratify=True, shards=2, label_separator=" ", progress=False
    )
    assert files_of(dataset) == files_of(tmp_path / "new")
