"""`run --project`: pack on Dataflow, then train on Vertex AI, directly or as a pipeline."""

import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import shardline
from beam_support import wheel_named
from cloud_support import (
    COLOURS,
    INSTALLED,
    NATIVE,
    OWN_MODEL,
    PLACE,
    add_class,
    classify,
    leave_model,
    shardline_here,
    swatch,
)
from support import cli, handed_over, write


def planned_run(photos, *flags):
    common = (*PLACE, *INSTALLED, "--model=resnet50_v1.5", "--dry-run")
    return shardline_here("run", photos / "raw", photos / "out", *common, *flags).json


def test_run_checks_and_asks_before_it_spends(run, service, photos, monkeypatch):
    assert (
        "where the job runs, europe-west4"
        in run("--region", "europe-west4", "--runner=local", status=1).stderr
    )
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
    asked = run(status=1).stderr
    for part in (
        "48 images",
        "--resize 10",
        "--runner dataflow",
        "hours, $",
        "at most $",
        "Start, and pay",
    ):
        assert part in asked
    assert not service.jobs
    assert not photos.files("out")


@pytest.mark.usefixtures("jobs_succeed")
def test_run_takes_several_sources_and_writes_to_none(photos):
    for label in COLOURS:
        photos.put(f"more/{label}/0.png", swatch(label))
    flags = (*PLACE, *INSTALLED, "--model=resnet50_v1.5", "--dry-run")
    sources = (photos / "raw", photos / "more")
    planned = shardline_here("run", *sources, photos / "out", *flags).json
    assert planned["pack"]["listed"] == 48 + len(COLOURS)
    assert "holds images" in shardline_here("run", *sources, *flags, status=2).stderr


def test_run_chooses_a_machine(run):
    planned = run(
        "--accelerator", "auto", "--model", "resnet50_v1.5", "--size", 224, "--dry-run"
    ).json
    machine = planned["job"]["jobSpec"]["workerPoolSpecs"][0]["machineSpec"]
    assert machine["machineType"] == planned["machine"]["machine_type"]
    assert planned["estimate"]["usd"]["low"] > 0
    assert planned["pack"]["options"]["resize"] == 264


@pytest.mark.parametrize(
    ("flags", "resize"),
    [("--augment=none", 256), ("--augment=imagenet", 403), ("--train-size=160", 256)],
)
@pytest.mark.usefixtures("jobs_succeed")
def test_run_packs_large_enough_for_its_crops(photos, flags, resize):
    assert planned_run(photos, flags)["pack"]["options"]["resize"] == resize


@pytest.mark.usefixtures("jobs_succeed")
def test_a_run_that_the_first_release_packed_keeps_its_size(photos):
    shardline.pack(photos / "raw", photos / "out/dataset", resize=256, progress=False)
    assert planned_run(photos)["run"] == 1


def test_run_packs_on_dataflow_as_the_account_and_with_the_labels(run, service, photos, tmp_path):
    service.dataflow.bucket = photos
    service.project.bindings.add(("serviceAccount:a@b.c", "owner", "demo"))
    spec = write(tmp_path / "spec.yaml", b"encryptionSpec: {kmsKeyName: key}")
    flags = ("--service-account", "a@b.c", "--label", "team=maps", "--job-spec", spec)
    assert run("--yes", "--stage", "pack", *flags).json["pack"]["packed"] == 48
    (made,) = service.dataflow.jobs
    assert made["labels"] == {"team": "maps"}
    assert (
        made["environment"].items()
        > {
            "serviceAccountEmail": "a@b.c",
            "serviceKmsKeyName": "key",
        }.items()
    )
    assert "max_workflow_runtime_walltime_seconds=7200" in json.dumps(made["environment"])


def test_run_reattaches_to_dataflow_and_then_to_vertex(run, service, photos, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("shardline._dataflow.launch.describe_job", interrupt)
        run("--yes", status=130)
    assert shardline_here("status", photos / "out").json["service"] == "dataflow"
    service.dataflow.bucket = photos
    assert "already packing" in run("--yes", "--no-wait").stderr
    assert "already on it" in run("--no-wait").stderr
    assert len(service.dataflow.jobs) == 1

    add_class(photos, "green")
    assert "still pending" in run("--yes", status=1).json["error"]
    assert len(service.jobs) == 1


def test_a_pipeline_holds_commands_that_do_the_run(run, service, photos, tmp_path):
    from kfp import components

    file = tmp_path / "pipeline.yaml"
    wheel = wheel_named(tmp_path)
    flags = ("--runner", "local", "--no-flip", "--label", "a=b", "--wheel", wheel)
    staging = run("--emit-pipeline", file, *flags).json["staging"]
    assert list(photos.files(staging.removeprefix(photos / ""))) == [wheel.name]

    spec = components.load_component_from_file(str(file)).pipeline_spec
    assert list(spec.root.dag.tasks["train"].dependent_tasks) == ["pack"]
    assert not any(task.caching_options.enable_cache for task in spec.root.dag.tasks.values())
    service.on_poll = lambda: leave_model(photos, service)
    for stage, jobs in ("pack", 0), ("train", 1):
        command = spec.deployment_spec["executors"][f"exec-{stage}"]["container"]["command"]
        shardline_here(*json.loads(command[3])["run"][2:])
        assert len(service.jobs) == jobs
    (container,) = (pool["containerSpec"] for pool in service.jobs[0]["jobSpec"]["workerPoolSpecs"])
    assert json.loads(container["args"][-1])["plan"]["options"]["flip"] is False
    assert service.jobs[0]["labels"]["a"] == "b"


def test_a_pipeline_holds_no_password_and_replaces_no_other_file(run, tmp_path):
    file = tmp_path / "pipeline.yaml"
    flags = ("--emit-pipeline", file, "--wheel", wheel_named(tmp_path))
    ended = run(*flags, "--pip-index-url", "https://me:hunter2@packages.test/simple", status=2)
    assert "password" in ended.json["error"]
    assert "hunter2" not in ended.stderr
    assert not file.exists()
    file.write_text("steps: mine")
    assert "is in the way" in run(*flags, status=2).json["error"]
    assert file.read_text() == "steps: mine"


def test_a_second_pipeline_leaves_the_first_its_job_spec(run, photos, tmp_path):
    flags = ("--emit-pipeline", tmp_path / "pipeline.yaml", "--wheel", wheel_named(tmp_path))
    folders = {}
    for network in "first", "other":
        spec = write(tmp_path / "spec.yaml", f"network: {network}".encode())
        folders[network] = run(*flags, "--job-spec", spec).json["staging"]
    for network, folder in folders.items():
        staged = photos.files(folder.removeprefix(photos / ""))["job-spec.json"]
        assert json.loads(staged)["jobSpec"]["network"] == network


def test_a_refused_run_fails_and_is_not_registered(run, service, photos):
    service.on_poll = lambda: leave_model(photos, service)
    run("--yes", "--runner=local", "--register")
    first = photos.files("out/model")
    add_class(photos, "green")
    service.on_poll = lambda: leave_model(photos, service, "out/run-0002", "it is worse")
    refused = run("--yes", "--runner=local", "--register", status=1)
    assert (refused.json["accepted"], refused.json["refusal"]) == (False, "it is worse")
    assert len(service.models) == 1
    assert photos.files("out/model") == first


def test_rehearsal(run, service, photos, tmp_path):
    """From a bucket through Beam to a model, and again a week later with a class added."""
    write(tmp_path / "nets" / "colour.py", OWN_MODEL.encode())
    write(tmp_path / "nets" / ".env", b"SECRET=1")
    flags = ["--package", tmp_path / "nets", "--model", "nets.colour:build", "--learning-rate", 0.1]
    flags += ["--spot", "--register", "--checkpoint-every", 0, "--runner", "beam"]
    beam = ("--", "--direct_running_mode=in_memory", "--direct_num_workers=1")
    service.execute = True
    service.preempt_when = lambda: any(photos.google_bucket().list_blobs(prefix="out/checkpoints/"))

    first = run(*flags, "--yes", *beam).json
    assert "Resuming from step" in service.log.read_text()
    assert first["model"] == photos / "out/model"
    assert classify(photos, "out", ["red", "blue"], tmp_path) == ["red", "blue"]
    (code,) = photos.files("out/staging").values()
    assert zipfile.ZipFile(io.BytesIO(code)).namelist() == ["nets/colour.py"]

    again = run(*flags, *beam).json
    assert (again["up_to_date"], again["registered"]) == (True, first["registered"])
    assert len(service.jobs) == len(service.models) == 1

    add_class(photos, "green")
    last_week = photos.files("out/model")
    later = run(*flags, "--yes", "--workers", 2, *beam).json
    assert (later["run"], later["model"]) == (2, photos / "out/run-0002/model")
    assert "on 2 workers" in service.log.read_text()
    assert later["accepted"]
    assert classify(photos, "out", COLOURS, tmp_path / "later") == list(COLOURS)
    assert photos.files("out/run-0001/model") == last_week
    assert later["registered"] == first["registered"].replace("@1", "@2")
    assert shardline_here("status", photos / "out").json["output"] == photos / "out/run-0002"


def test_a_local_run_is_numbered_once_its_source_has_changed(tmp_path):
    def output():
        echo = os.environ | {"SHARDLINE_PYTHON": "echo"}
        printed = subprocess.check_output([NATIVE, "run", tmp_path / "raw", out], env=echo)
        return Path(json.loads(handed_over(printed.decode()))["request"]["output"])

    out = tmp_path / "out"
    for i in range(10):
        write(tmp_path / f"raw/red/{i}.jpg", swatch("red", i))
    assert output() == output() == out
    write(tmp_path / "raw/blue/0.jpg", swatch("blue"))
    assert output() == output() == out / "run-0002"
    assert "--project" in cli("run", tmp_path / "raw", out, "--spot", status=2).stderr
