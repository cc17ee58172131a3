"""Every paid job asks once and has a limit, and a project with no training quota gets a model."""

import json
import os
import re
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

import shardline
from cloud_project import DEFAULT_QUOTA, METRIC
from cloud_support import INSTALLED, PLACE, TINY, shardline_here
from shardline._vertex.launch.registry import deploy_commands
from support import ROOT, write
from trainer import COLOURS, tinted


@pytest.fixture
def answers(monkeypatch):
    given = []
    monkeypatch.setattr("builtins.input", given.pop)
    return given


@pytest.mark.parametrize("command", ["submit", "pack", "embed"])
@pytest.mark.usefixtures("jobs_succeed")
def test_it_asks_once_and_has_a_limit(command, photos, service, answers):
    shardline.pack(photos / "raw", photos / "ds", progress=False)
    arguments = {
        "submit": [photos / "ds", photos / "out", *TINY, *INSTALLED],
        "pack": [photos / "raw", photos / "out", "--runner=dataflow", "--time-limit=2h"],
        "embed": [photos / "ds", photos / "out", "--runner=dataflow", "--model=dinov2-small"],
    }[command] + [*PLACE, *["--size=28"] * (command == "embed")]
    answers += ["y", "n"]
    assert "at most $" in shardline_here(command, *arguments, status=1).stderr
    assert not service.jobs + service.dataflow.jobs
    for _ in range(1 + (command != "pack")):  # What is done is not asked about again.
        shardline_here(command, *arguments)
    (job,) = service.jobs + service.dataflow.jobs
    limit = {"submit": '"timeout": "7200s"', "pack": "seconds=7200", "embed": "seconds=86400"}
    assert limit[command] in json.dumps(job)
    assert not answers


def test_workers_compute_the_features_that_this_machine_would(photos, service, tmp_path):
    service.dataflow.bucket = photos
    shardline.pack(photos / "raw", photos / "ds", progress=False)
    model = ("--model=dinov2-small", "--size=28x42")
    shardline_here("embed", photos / "ds", tmp_path / "here", *model)
    ended = shardline_here(
        "embed", photos / "ds", photos / "out", *model, "--runner=dataflow", "-y", *PLACE
    )
    there = write(tmp_path / "there.npy", photos.files("out")["train.npy"])
    np.testing.assert_array_equal(np.load(there), np.load(tmp_path / "here/train.npy"))
    assert ended.json["computed"] > 0
    assert not [name for name in photos.files("out") if "/tasks/" in name]
    (job,) = service.dataflow.jobs
    assert b"onnxruntime==" in service.dataflow.staged(job)["requirements.txt"]


def test_cancel_finds_the_job_that_computes_features(photos, service, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    shardline.pack(photos / "raw", photos / "ds", progress=False)
    monkeypatch.setattr("shardline._dataflow.on_dataflow.await_result", interrupt)
    flags = ("--model=dinov2-small", "--size=28", "--runner=dataflow", "-y", *PLACE)
    shardline_here("embed", photos / "ds", photos / "out", *flags, status=130)
    shardline_here("cancel", photos / "out")
    assert [job["currentState"] for job in service.dataflow.jobs] == ["JOB_STATE_CANCELLED"]


def test_with_no_training_quota_the_readmes_command_ends_with_a_model(
    fake_gcs, service, answers, monkeypatch
):
    (line,) = re.findall(r"^shardline (run gs://.*?) +#", (ROOT / "README.md").read_text(), re.M)
    command = line.replace("gs://photos", fake_gcs.url).split()[:3] + list(PLACE)
    for label, (name, colour) in enumerate(COLOURS.items()):
        for i in range(16):
            fake_gcs.put(f"raw/{name}/{i}.jpg", tinted([label, i], colour))
    service.project.quota, service.dataflow.bucket = {}, fake_gcs
    monkeypatch.setattr("shardline._jobs.train._LEAST_FOR_WORKERS", 1)
    answers.append("y")
    ended = shardline_here(*command)
    assert "With quota for t4:1, fine-tuning would add $" in ended.stderr
    assert (ended.json["accepted"], ended.json["metrics"]["train"]["accuracy"]) == (True, 1)
    assert "saved_model.pb" in fake_gcs.files("out/model")
    assert not service.jobs
    started = [job["name"] for job in service.dataflow.jobs]
    assert "embed" in started[-1]
    assert shardline_here(*command).json["metrics"] == ended.json["metrics"]
    assert shardline_here("status", fake_gcs / "out").json["name"] in started
    service.project.quota = dict(DEFAULT_QUOTA)
    assert "add --restart" in shardline_here(*command, "--accelerator=auto").stderr
    assert "add --restart" in shardline_here(*command, "--register", status=2).stderr
    assert (service.jobs, len(service.dataflow.jobs)) == ([], len(started))


def test_with_quota_the_cheaper_way_is_planned_and_the_other_is_priced(photos, service):
    command = ("run", photos / "raw", photos / "out", *PLACE, "--dry-run")
    assert shardline_here(*command).json["trains_here"]
    for flag in ("--accelerator=auto", "--epochs=3", "--register"):
        assert "trains_here" not in shardline_here(*command, flag).json
    photos.put("out/vertex-job.txt", b"{}")  # Last week's model was fine-tuned.
    assert "trains_here" not in shardline_here(*command).json


def test_images_without_labels_are_packed_and_embedded_for_one_question(photos, service, answers):
    service.dataflow.bucket = photos
    answers.append("y")
    flags = ("--model=dinov2-small", "--size=28", "--runner=dataflow", *PLACE)
    ended = shardline_here("embed", photos / "raw", photos / "out", *flags)
    assert ended.json["images"] == {"train": len(photos.files("raw"))}
    assert len(service.dataflow.jobs) == 2
    before = photos.files("out/.images")
    assert (
        shardline_here("embed", photos / "raw", photos / "out", *flags, "-y").json["computed"] == 0
    )
    assert photos.files("out/.images") == before


def test_with_no_quota_to_fine_tune_it_asks_for_the_least(photos, service):
    service.project.quota = {}
    ended = shardline_here("run", photos / "raw", photos / "out", *PLACE, "--epochs=3", status=1)
    assert f"needs 1 of the quota {METRIC}nvidia_t4_gpus" in ended.stderr
    assert f"needs 8 of the quota {METRIC}cpus" in ended.stderr
    assert "without --project" in ended.stderr
    assert "Take --accelerator auto" not in ended.stderr


def test_dataflows_machines_need_quota_too(photos, service):
    service.project.n2_cpus = 0
    command = ("pack", photos / "raw", photos / "ds", "--runner=dataflow", *PLACE, "-y")
    assert "n2_cpus" in shardline_here(*command, status=1).stderr
    shardline_here(*command, "--no-wait", "--", "--machine_type=e2-standard-4")


@pytest.mark.parametrize(("earlier", "fails"), [("", False), ("11 22", False), ("11", True)])
def test_deploying_undeploys_what_it_replaces(tmp_path, earlier, fails):
    script = f"""#!/bin/sh
    case $3 in
      describe) for id in {earlier}; do echo $id; done;;
      deploy-model) exit {int(fails)};;
      undeploy-model) echo "${{7#--deployed-model-id=}}";;
    esac"""
    write(tmp_path / "gcloud", script.encode()).chmod(0o755)
    place = SimpleNamespace(project="demo", region="us-central1")
    _, deploy = deploy_commands(place, "models/1@2", "gs://b/out")
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-c", deploy], env=path, capture_output=True, text=True)
    assert done.stdout.split() == ([] if fails else earlier.split())
