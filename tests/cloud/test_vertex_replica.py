"""What a replica installs and fetches, and how it tells of its progress and its failures."""

import json
import re
import subprocess
import sys
import time
from unittest import mock

import pytest

from shardline import ShardlineError, UnavailableError
from shardline._vertex import replica
from support import write


@pytest.mark.slow
def test_the_start_up_command_works_in_a_clean_environment(submit, service, photos, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "clean"], check=True)
    service.execute, service.python_folder = True, tmp_path / "clean" / "bin"
    assert submit("--image", "").json["metrics"]["train"]["count"] > 0
    assert list((tmp_path / "clean").glob("lib/*/site-packages/shardline/_native.*"))


@pytest.mark.usefixtures("jobs_succeed")
def test_a_failure_at_start_up_reaches_the_user(submit, service, photos, tmp_path, monkeypatch):
    service.execute, service.on_poll = True, lambda: None
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "image"], check=True)
    service.python_folder = tmp_path / "image/bin"
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    error = submit("--image", "", status=1).json["error"]
    assert re.search("could not start: pip could not install .*No matching distribution", error)


def test_a_stalled_replica_fails_with_the_reason(fake_gcs):
    script = """
import json, sys, threading
from shardline._base.console import say
from shardline._vertex import replica

def stuck_in_a_collective(description):
    say("Epoch 3/9")
    threading.Event().wait()

replica.train.run = stuck_in_a_collective
replica.run({"plan": {"output": sys.argv[1], "runtime": {"tpu": ""}}, "stall_limit": 1})
"""
    assert subprocess.run([sys.executable, "-c", script, fake_gcs / "out"]).returncode == 1
    cause = fake_gcs.files("out")["failure.txt"].decode()
    assert re.match("it made no progress for 1.0s, in wait .* last words were: Epoch 3/9", cause)


@pytest.mark.parametrize("role", ["master", "worker"])
def test_the_chief_relays_its_progress_while_it_trains(tmp_path, monkeypatch, role):
    from shardline._base.console import say
    from shardline._engine import Outcome
    from shardline._vertex import replica

    def train(description):
        say("Epoch 3/9")
        for _ in range(6000 if role == "master" else 10):
            time.sleep(0.01)
            if file.exists() and file.read_text() == "Epoch 3/9":
                return Outcome({}, "relayed")
        return Outcome({}, "silent")

    file = tmp_path / "progress.txt"
    cluster = {"master": ["127.0.0.1:1"], "worker": ["127.0.0.1:2"]}
    task = {"type": role, "index": 0}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": task}))
    monkeypatch.setattr(replica, "_RELAY_SECONDS", 0.01)
    monkeypatch.setattr(replica.train, "run", train)
    outcome = replica.run({"plan": {"output": str(tmp_path), "runtime": {"tpu": ""}}})
    assert outcome.text == ("relayed" if role == "master" else "silent")
    assert not file.exists()


@pytest.mark.usefixtures("jobs_succeed")
def test_a_replica_needs_no_model_hub(submit, service, photos, monkeypatch):
    def without_a_hub(container, variables):
        return start(container, variables | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "/nonexistent"})

    start, service._start = service._start, without_a_hub
    service.execute, service.on_poll = True, lambda: None
    flags = ("--model=hf://timm/resnet18.a1_in1k", "--size=32", "--freeze-backbone")
    assert submit(*flags).json["metrics"]["train"]["accuracy"] == 1
    assert "weights: pretrained" in service.log.read_text()


def test_an_applications_weights_are_staged_where_keras_looks(tmp_path, monkeypatch):
    import keras

    from shardline._vertex.launch import trial

    name = "mobilenet_1_0_224_tf_no_top.h5"
    monkeypatch.setattr(
        "keras.src.utils.file_utils.get_file", lambda *_, **__: str(tmp_path / name)
    )
    monkeypatch.setattr(keras.Model, "load_weights", lambda *_: None)
    write(tmp_path / name, b"weights")
    (tmp_path / "staged").mkdir()
    trial.main("mobilenet", "32", "2", "tensorflow", "pretrained", str(tmp_path / "staged"))
    assert (tmp_path / "staged/models" / name).read_bytes() == b"weights"


def test_a_failure_that_was_retried_gives_way_to_the_one_that_ended_the_job(tmp_path, monkeypatch):
    description = {"plan": {"runtime": {"tpu": ""}, "output": str(tmp_path)}}
    causes = [UnavailableError("an outage"), ShardlineError("a bad loss"), UnavailableError("lost")]
    for cause in causes:
        monkeypatch.setattr(replica.train, "run", mock.Mock(side_effect=cause))
        with pytest.raises(ShardlineError):
            replica.run(description)
    assert (tmp_path / "failure.txt").read_text() == "a bad loss"
