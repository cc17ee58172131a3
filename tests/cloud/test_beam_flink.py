"""A real distributed runner: Flink, with two workers of which one is killed midway."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import shardline
from beam_support import wait_for, without_network
from support import PROGRAM, ROOT, class_folders, files_of

pytestmark = pytest.mark.slow

FLINK = ROOT / "scripts/flink"
FLAGS = [
    "--runner=PortableRunner",
    "--job_endpoint=localhost:8099",
    "--environment_type=EXTERNAL",
    "--environment_config=localhost:50000",
    "--parallelism=2",
    "--environment_cache_millis=600000",  # Both share a pool, and would stop each other's process.
]


def in_session(process, word):
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (
                os.getsid(int(entry.name)) == process.pid
                and word in (entry / "cmdline").read_bytes()
            ):
                yield int(entry.name)


@pytest.fixture
def losing_a_worker(tmp_path):
    """Runs a command, and kills a worker once `has_begun`. Returns what that gave."""
    if not (shutil.which("mvn") and (isolated := without_network())):
        pytest.skip("needs Maven, and permission to make a network namespace")
    subprocess.run([FLINK], check=True)

    def run(has_begun, *arguments):
        command = [*isolated, FLINK, PROGRAM, *arguments]
        environment = os.environ | {"TMPDIR": str(tmp_path)}
        process = subprocess.Popen(command, env=environment, start_new_session=True)
        try:
            so_far = wait_for(has_begun, process)
            first, _ = in_session(process, b"TaskManagerRunner")
            os.kill(first, signal.SIGKILL)
            assert process.wait(600) == 0
        finally:
            for left in in_session(process, b""):
                os.kill(left, signal.SIGKILL)
        (log,) = tmp_path.glob("*/manager.log")
        assert re.search("switched from state RUNNING to RESTARTING", log.read_text())
        return so_far

    return run


def test_the_shards_are_a_local_runs_bytes(losing_a_worker, tmp_path):
    photos = class_folders(tmp_path / "photos", {"cats": 300, "dogs": 300}, (1200, 900))
    options, dataset = {"shards": 20, "resize": 800, "format": "png"}, tmp_path / "ds"
    shardline.pack(photos, tmp_path / "local", **options, progress=False)
    flags = [f"--{name}={value}" for name, value in options.items()]
    finished = losing_a_worker(
        lambda: [*dataset.glob("sources/*.receipt.json")],
        *("pack", photos, dataset, *flags, "--runner=beam", "--", *FLAGS),
    )
    assert len(finished) < 20
    assert files_of(dataset) == files_of(tmp_path / "local")


def test_the_features_are_a_local_runs_bytes(losing_a_worker, tmp_path):
    photos = class_folders(tmp_path / "photos", {"cats": 400, "dogs": 400})
    dataset, there, here = (tmp_path / name for name in ("ds", "there", "here"))
    shardline.pack(photos, dataset, split="train=1", progress=False)
    shardline.embed(dataset, here, model="dinov2-small", size=56)
    flags = ["--model=dinov2-small", "--size=56", *(f"--beam-flag={flag}" for flag in FLAGS)]
    finished = losing_a_worker(
        lambda: [*there.glob("*/*.npz")], "embed", dataset, there, "--runner=beam", *flags
    )
    assert len(finished) < 5
    assert (there / "train.npy").read_bytes() == (here / "train.npy").read_bytes()
