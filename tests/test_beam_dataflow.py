"""Beam's Dataflow runner, with a stand-in for the service. Nothing here reaches Google."""

import json
import os
import runpy
import subprocess
import sys

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.dataflow.internal import apiclient
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from google.api_core.exceptions import PermissionDenied
from google.cloud import dataflow

import shardline
from beam_support import PACK, PACK_FLAGS, PYTHON_TAG, messy_photos, wheel_named, without_network
from shardline import job
from shardline.beam import Pack, ship
from shardline.beam.worker_pool import worker_pool_of
from support import PROGRAM, ROOT, cli, files_of, write

CLOUD = ["--runner", "dataflow", "--project", "my-project", "--region", "us-central1"]


class Service:
    """Stands in for Dataflow's API clients, and runs the graph that was staged for it."""

    api_endpoint = "the stand-in"

    def __init__(self):
        self.bucket = None
        self.requests = []
        self.refusal = None
        self.state = None

    def create_job(self, request):
        if self.refusal:
            raise self.refusal
        self.requests.append(request)
        return dataflow.Job(id="job-1", current_state="JOB_STATE_PENDING")

    def get_job(self, request):
        self.state = self.state or self._run()
        return dataflow.Job(id=request.job_id, current_state=self.state)

    def list_job_messages(self, request):
        error = dataflow.JobMessage(
            message_text="Traceback", message_importance="JOB_MESSAGE_ERROR"
        )
        return dataflow.ListJobMessagesResponse(job_messages=[error])

    def staged(self):
        files = self.bucket.files(".shardline-temp")
        return {name.rpartition("/")[2]: data for name, data in files.items()}

    def _run(self):
        graph = beam_runner_api_pb2.Pipeline.FromString(self.staged()["pipeline.pb"])
        for environment in graph.components.environments.values():
            environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
        try:
            FnApiRunner().run_via_runner_api(graph, PipelineOptions([]))
        except Exception:
            return "JOB_STATE_FAILED"
        return "JOB_STATE_DONE"


@pytest.fixture(autouse=True)
def service(monkeypatch):
    stand_in = Service()
    for client in ("JobsV1Beta3Client", "MessagesV1Beta3Client", "MetricsV1Beta3Client"):
        monkeypatch.setattr(apiclient.dataflow, client, lambda **_: stand_in)
    # Validating the options makes a storage client, which looks for credentials despite --no_auth.
    monkeypatch.setattr("apache_beam.internal.gcp.auth.get_service_credentials", lambda _: None)
    monkeypatch.setenv("SHARDLINE_PYTHON", "python3")
    # It runs `pip freeze`, which takes longer than all the rest.
    monkeypatch.setattr(
        "apache_beam.runners.portability.stager.Stager._create_stage_submission_env_dependencies",
        lambda _: [],
    )
    return stand_in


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
        arguments = [source, dataset, "--json", *CLOUD, "--wheel", wheel, *flags]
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
    service.bucket = fake_gcs
    photos = messy_photos(tmp_path / "photos")
    report, said = launch(fake_gcs.upload(photos, "raw"), fake_gcs / "ds", *PACK_FLAGS)

    link = "https://console.cloud.google.com/dataflow/jobs/us-central1/job-1?project=my-project"
    assert link in said
    assert report.pop("job")["console"] == link
    local = shardline.pack(photos, tmp_path / "local", **PACK, progress=False)
    assert report == local | {"dataset": fake_gcs / "ds"}
    assert fake_gcs.files_of("ds") == files_of(tmp_path / "local")

    (request,) = service.requests
    assert (request.project_id, request.location) == ("my-project", "us-central1")
    (pool,) = request.job.environment.worker_pools
    assert (pool.machine_type, pool.autoscaling_settings.max_num_workers) == ("n2-standard-4", 8)
    assert service.staged()[wheel.name] == wheel.read_bytes()
    assert service.staged()["extra_packages.txt"].split() == [wheel.name.encode()]


def test_a_failed_job_fails_in_the_console_and_says_why(fake_gcs, service, launch):
    service.bucket = fake_gcs
    report, _ = launch(fake_gcs / "absent", fake_gcs / "ds", status=1)
    local = cli("pack", fake_gcs / "absent", fake_gcs / "ds", "--json", status=1)
    assert report == json.loads(local.stdout)
    assert service.state == "JOB_STATE_FAILED"


def test_no_wait(fake_gcs, service, launch):
    submitted, _ = launch(fake_gcs / "raw", fake_gcs / "ds", "--no-wait")
    assert submitted["id"] == "job-1"
    assert service.state is None


def test_a_refused_submission(fake_gcs, service, launch):
    service.refusal = PermissionDenied("Dataflow API has not been used in this project")
    _, said = launch(fake_gcs / "raw", fake_gcs / "ds", status=1)
    assert said.splitlines()[-1].startswith("error: the Dataflow job was not started: 403 Dataflow")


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
