"""Beam's Dataflow runner, with a stand-in for the service. Nothing here reaches Google."""

import json
import os
import re
import runpy
import subprocess
import sys
import time

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.dataflow.internal import apiclient

import shardline
from beam_support import PACK, PACK_FLAGS, PYTHON_TAG, messy_photos, wheel_named, without_network
from shardline import job
from shardline.beam import Pack, ship
from shardline.beam._worker import worker_pool_of
from support import PROGRAM, ROOT, cli, files_of, write

CLOUD = ["--runner", "dataflow", "--project", "demo", "--region", "us-central1"]


@pytest.fixture(autouse=True)
def _no_credentials(monkeypatch):
    monkeypatch.setattr("apache_beam.internal.gcp.auth.get_service_credentials", lambda _: None)


@pytest.fixture
def wheel(tmp_path):
    return wheel_named(tmp_path)


@pytest.fixture
def launch(wheel, tmp_path, capsys):
    """Runs the program's job description in this process, where the clients are replaced."""
    echo = write(tmp_path / "echo", b'#!/bin/sh\nprintf %s "$3"\n')
    echo.chmod(0o755)

    def run(source, dataset, *flags, beam_flags=(), status=0):
        program = ROOT / "python" / "shardline" / "bin" / "shardline"
        arguments = [source, dataset, "--json", "--yes", *CLOUD, "--wheel", wheel, *flags]
        description = subprocess.check_output(
            [program, "pack", *arguments, "--", "--no_auth", *beam_flags],
            env=os.environ | {"SHARDLINE_PYTHON": str(echo)},
            text=True,
        )
        returned = job.main([description])
        printed = capsys.readouterr()
        assert returned == status, printed.err
        return json.loads(printed.out), printed.err

    return run


def test_a_dry_run_needs_no_credentials_or_network(wheel):
    command = [PROGRAM, "pack", "gs://photos/raw", "gs://photos/ds", *CLOUD, "--wheel", wheel]
    printed = subprocess.check_output([*without_network(), *command, "--dry-run", "--json"])
    translated = json.loads(printed)
    assert translated["dry_run"]
    assert translated["wheel"] == wheel.name
    assert translated["temp_location"].startswith("gs://photos/.shardline-temp")
    assert 10_000 < translated["request_bytes"] < 200_000


def test_the_request_is_the_same_size_for_a_thousand_images_as_for_a_million(strict_gcs, launch):
    sizes = []
    for count in (1_000, 1_000_000):
        rows = b"".join(b"%07d.jpg,cat\n" % i for i in range(count))
        strict_gcs.put("labels.csv", b"path,label\n" + rows)
        translated, _ = launch(strict_gcs / "labels.csv", strict_gcs / "ds", "--dry-run")
        sizes.append(translated["request_bytes"])
    assert sizes[0] == sizes[1]
    assert not strict_gcs.server.requests


def test_a_job_is_staged_submitted_awaited_and_reported(fake_gcs, service, launch, wheel, tmp_path):
    service.dataflow.bucket = fake_gcs
    photos = messy_photos(tmp_path / "photos")
    report, said = launch(fake_gcs.upload(photos, "raw"), fake_gcs / "ds", *PACK_FLAGS)

    link = "https://console.cloud.google.com/dataflow/jobs/us-central1/1?project=demo"
    assert link in said
    assert report.pop("job")["console"] == link
    local = shardline.pack(photos, tmp_path / "local", **PACK, progress=False)
    assert report == local | {"dataset": fake_gcs / "ds"}
    assert fake_gcs.files_of("ds") == files_of(tmp_path / "local")

    (made,) = service.dataflow.jobs
    (pool,) = made["environment"]["workerPools"]
    assert (pool["machineType"], pool["autoscalingSettings"]["maxNumWorkers"]) == (
        "n2-standard-4",
        8,
    )
    assert service.dataflow.staged(made)[wheel.name] == wheel.read_bytes()
    assert service.dataflow.staged(made)["extra_packages.txt"].split() == [wheel.name.encode()]


def test_a_failed_job_fails_in_the_console_and_says_why(fake_gcs, service, launch):
    service.dataflow.bucket = fake_gcs
    report, _ = launch(fake_gcs / "absent", fake_gcs / "ds", status=1)
    local = cli("pack", fake_gcs / "absent", fake_gcs / "ds", "--json", status=1)
    assert report == json.loads(local.stdout)
    assert service.dataflow.jobs[0]["currentState"] == "JOB_STATE_FAILED"


def test_no_wait(fake_gcs, service, launch):
    submitted, _ = launch(fake_gcs / "raw", fake_gcs / "ds", "--no-wait")
    assert submitted["id"] == "1"
    assert service.dataflow.jobs[0]["currentState"] == "JOB_STATE_PENDING"


def test_a_refused_submission(fake_gcs, service, launch):
    service.project.apis.remove("compute")
    _, said = launch(fake_gcs / "raw", fake_gcs / "ds", status=1)
    assert "\n    gcloud services enable compute.googleapis.com --project=demo\n" in said
    _, said = launch(fake_gcs / "raw", fake_gcs / "ds", "--skip-checks", status=1)
    assert said.splitlines()[-1].startswith("error: the Dataflow job was not started: 403")
    assert not service.dataflow.jobs


def test_repeating_it_joins_the_running_job(fake_gcs, service, launch, tmp_path):
    paths = fake_gcs.upload(messy_photos(tmp_path / "photos"), "raw"), fake_gcs / "ds"
    for flags in [], [], ["--region", "europe-west4"]:
        assert launch(*paths, *PACK_FLAGS, "--no-wait", *flags)[0]["id"] == "1"
    service.dataflow.bucket = fake_gcs
    report, said = launch(*paths, *PACK_FLAGS)
    assert "already packing" in said
    assert (
        report["packed"] == shardline.pack(tmp_path / "photos", tmp_path / "ds", **PACK)["packed"]
    )
    assert len(service.dataflow.jobs) == 1


@pytest.mark.parametrize("joins", [False, True])
def test_dataflows_own_cause_is_told(fake_gcs, service, launch, joins):
    if joins:
        launch(fake_gcs / "raw", fake_gcs / "ds", "--no-wait")
    cause = "Startup of the worker pool failed: ZONE_RESOURCE_POOL_EXHAUSTED"
    service.dataflow.bucket, service.dataflow.errors = fake_gcs, [cause, "Workflow failed."]
    report, said = launch(fake_gcs / "raw", fake_gcs / "ds", status=1)
    assert f"{cause}. For other machines, add: -- --machine_type=" in report["error"]
    assert said.count(cause) == (1 if joins else 2)  # A launcher also relays its job's log.


@pytest.mark.parametrize(
    ("flags", "beam_flags", "complaint"),
    [
        (["--project", ""], [], "needs --project and --region"),
        (["--project", "123456"], [], "Invalid Project ID"),
        (["--region", "us-central1-a"], [], "expected a region"),
        ([], ["--dry-run"], "Beam has no option --dry-run"),
        ([], ["--max_num_workers=many"], "invalid int value: 'many'"),
        ([], ["--runner=PrismRunner"], "goes with Shardline's --runner beam"),
        ([], ["--temp_location=/tmp"], "expected gs://BUCKET/FOLDER"),
        ([], ["--machine_type=t2a-standard-4"], "aarch64"),
        (["--wheel", "absent.whl"], [], "no such file"),
        (["--validation", "gs://photos"], [], "--temp_location"),
    ],
)
def test_wrong_usage(launch, flags, beam_flags, complaint):
    arguments = ["gs://photos/raw", "gs://photos/ds", "--dry-run", *flags]
    report, _ = launch(*arguments, beam_flags=beam_flags, status=2)
    assert complaint in report["error"]


@pytest.mark.parametrize(
    "tags",
    [
        f"{PYTHON_TAG}-{PYTHON_TAG}-manylinux_2_39_x86_64",
        f"{PYTHON_TAG}-{PYTHON_TAG}-linux_x86_64",
        f"{PYTHON_TAG}-{PYTHON_TAG}-manylinux_2_28_aarch64",
        "cp39-cp39-manylinux_2_28_x86_64",
    ],
)
def test_a_wheel_that_workers_cannot_install_is_refused_before_launch(tmp_path, tags):
    with pytest.raises(shardline.UsageError, match="scripts/wheel --docker"):
        ship(PipelineOptions([]), wheel_named(tmp_path, tags))


def test_so_is_one_of_another_release_or_cut_short(tmp_path, wheel):
    with pytest.raises(shardline.UsageError, match="is not Shardline"):
        ship(PipelineOptions([]), wheel_named(tmp_path, version="0.0.1"))
    wheel.write_bytes(wheel.read_bytes()[:-30])
    with pytest.raises(shardline.UsageError, match="is not a wheel"):
        ship(PipelineOptions([]), wheel)


DRY_RUN = [
    "--runner=DataflowRunner",
    "--project=my-project",
    "--region=us-central1",
    "--temp_location=gs://photos/temp",
    "--no_auth",
    "--dry_run=true",
]


def test_the_read_budget_covers_the_largest_pool():
    def pipeline(*flags):
        return beam.Pipeline(options=PipelineOptions([*DRY_RUN, *flags]))

    pool = worker_pool_of(pipeline("--max_num_workers=10"))
    assert (pool.processes(cores=4), pool.threads_per_process(cores=4)) == (40, 1)
    with pytest.raises(shardline.UsageError, match="--max_num_workers"):
        _ = pipeline() | Pack("gs://photos/raw", "gs://photos/ds")


def test_the_flex_template_takes_every_parameter_that_it_declares(monkeypatch):
    declared = json.loads((ROOT / "docker" / "template.json").read_bytes())["parameters"]
    values = {"split": "train=1", "format": "png", "overwrite": "true", "max_rejected": "1%"}
    values |= {"worker_image": "example.test/worker"}
    flags = []
    for parameter in declared:
        name, is_path = parameter["name"], parameter.get("regexes") == ["^gs://.+"]
        flags.append(f"--{name}={f'gs://photos/{name}' if is_path else values.get(name, 7)}")
    pipelines = []
    monkeypatch.setenv("SHARDLINE_BILLING_PROJECT", "")
    monkeypatch.setattr(sys, "argv", ["template.py", *flags, *DRY_RUN, "--max_num_workers=4"])
    monkeypatch.setattr(apiclient, "Job", record(apiclient.Job, pipelines))
    runpy.run_path(ROOT / "docker" / "template.py", run_name="__main__")

    ((options, graph),) = pipelines
    assert options.get_all_options(retain_unknown_options=True).keys().isdisjoint(values)
    (environment,) = graph.components.environments.values()
    assert b"example.test/worker" in environment.payload


def record(job_class, calls):
    class Recorded(job_class):
        def __init__(self, *arguments):
            calls.append(arguments)
            super().__init__(*arguments)

    return Recorded


def test_waiting_for_a_job_shows_how_far_it_is(
    fake_gcs, service, launch, tmp_path, monkeypatch, eager_progress
):
    def show(line, passing):
        if re.match(r"Waiting for Dataflow: [\w. ]+ so far; starting, and listing", line):
            service.dataflow.bucket = fake_gcs  # Until then, the job stays pending.
        elif time.monotonic() > deadline:
            service.dataflow.jobs[0]["currentState"] = "JOB_STATE_FAILED"

    deadline = time.monotonic() + 120
    monkeypatch.setattr("shardline._base.progress.show", show)
    source = fake_gcs.upload(messy_photos(tmp_path / "photos"), "raw")
    assert launch(source, fake_gcs / "ds", *PACK_FLAGS)[0]["packed"] == 43
