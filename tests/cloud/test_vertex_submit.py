"""submit, status and cancel, against the stand-in job service and a fake bucket."""

import io
import re
import sys
import threading
import time
import zipfile
from pathlib import Path

import pytest

import shardline
from beam_support import wheel_named
from cloud_support import INSTALLED, PLACE, TINY, leave_model, shardline_here
from support import unpacked, write


@pytest.mark.parametrize(
    ("refusal", "remedy"),
    [
        ((429, "Quota exceeded: custom_model_training_cpus"), "Quotas"),
        ((403, "Permission 'aiplatform.customJobs.create' denied"), "roles/aiplatform.user"),
    ],
)
def test_a_refusal_is_explained(submit, service, refusal, remedy):
    service.next_create = refusal
    error = submit(status=1).json["error"]
    assert refusal[1] in error
    assert remedy in error
    assert not service.jobs


def test_a_lost_reply_does_not_start_a_second_job(submit, service):
    from vertex_service import LOST_REPLY

    service.next_create = LOST_REPLY
    first = submit("--no-wait")
    assert "reply was lost" in first.stderr
    assert first.json["name"] == submit("--no-wait").json["name"] == service.jobs[0]["name"]
    assert "still pending" in submit("--mixup", 1, status=1).json["error"]
    assert len(service.jobs) == 1


def test_the_later_of_two_launchers_withdraws(submit, service):
    create = service.create
    service.create = lambda body: create(body) and create(body)  # A rival gets in just before.
    assert submit("--no-wait").json["name"] == service.jobs[0]["name"]
    assert [made["state"] for made in service.jobs] == ["JOB_STATE_PENDING", "JOB_STATE_CANCELLED"]


@pytest.mark.usefixtures("jobs_succeed")
def test_a_job_in_another_region_is_not_paid_for_twice(submit, service):
    service.on_poll = lambda: None
    name = submit("--no-wait").json["name"]
    assert submit("--no-wait", "--region=europe-west4").json["name"] == name
    assert len(service.jobs) == 1


@pytest.mark.parametrize("command", ["run", "submit", "pack"])
@pytest.mark.usefixtures("jobs_succeed")
def test_interrupted_after_any_request_and_repeated_it_pays_once(
    service, photos, monkeypatch, command
):
    import requests

    send, left = requests.Session.send, [0]

    def send_then_stop(session, request, **options):
        reply = send(session, request, **options)
        if (
            re.search(r"/jobs|/customJobs|vertex-job", request.url)
            and threading.current_thread() is threading.main_thread()
        ):
            left[0] -= 1
            if left[0] == 0:
                raise KeyboardInterrupt
        return reply

    monkeypatch.setattr(requests.Session, "send", send_then_stop)
    shardline.pack(photos / "raw", photos / "packed", progress=False)
    for stop_at in range(1, 100):
        out = f"out{stop_at}"
        service.on_poll = lambda out=out: leave_model(photos, service, out)
        arguments = {
            "run": ["run", photos / "raw", photos / out, *TINY, *INSTALLED],
            "submit": ["submit", photos / "packed", photos / out, *TINY, *INSTALLED],
            "pack": ["pack", photos / "raw", photos / out, "--runner=dataflow"],
        }[command]
        left[0] = stop_at
        shardline_here(*arguments, *PLACE, "--yes", status=None)
        if left[0] > 0:
            break
        shardline_here(*arguments, *PLACE, "--yes")
        assert len(service.jobs) == (command != "pack") * stop_at
        assert len(service.dataflow.jobs) == (command != "submit") * stop_at
    assert stop_at > 2


def test_a_failed_job_gives_its_message_and_the_trainers(submit, service, photos):
    def fail():
        photos.put("out/failure.txt", b"the loss is not a number")
        service.end("FAILED", "The replica exited with a non-zero status of 1.")

    service.on_poll = fail
    for ended in submit(status=1), shardline_here("status", photos / "out", status=1):
        assert "status of 1. The trainer said: the loss is not a number" in ended.json["error"]
        assert "us-central1/training/1?project=demo" in ended.json["error"]


@pytest.mark.usefixtures("jobs_succeed")
def test_a_job_that_stays_queued_says_why(submit, service, photos, monkeypatch):
    monkeypatch.setattr("shardline._vertex.launch.service.USUAL_WAIT", 0)
    assert submit().stderr.count("usually short of quota") == 1


@pytest.mark.usefixtures("jobs_succeed")
def test_the_time_limit_caps_the_bill(submit, service):
    said = submit().stderr
    assert service.jobs[0]["jobSpec"]["scheduling"]["timeout"] == "7200s"
    assert "at most $0.88: it is stopped after 2 hours" in said


def test_status_and_cancel_take_an_output_a_name_or_a_number(submit, photos):
    name = submit("--no-wait").json["name"]
    for reference in [photos / "out/"], [name], [1, *PLACE]:
        assert shardline_here("status", *reference).json["state"] == "pending"
    assert shardline_here("cancel", photos / "out").json["state"] == "cancelled"
    assert "was cancelled" in shardline_here("status", name, status=1).json["error"]
    assert "does not exist" in shardline_here("cancel", 7, *PLACE, status=1).json["error"]


@pytest.mark.usefixtures("jobs_succeed")
def test_status_and_cancel_cover_packing(service, photos):
    service.dataflow.bucket = None
    flags = ["--runner=dataflow", *PLACE, "--no-wait", "--yes"]
    shardline_here("pack", photos / "raw", photos / "ds", *flags)
    assert shardline_here("status", photos / "ds").json["state"] == "pending"
    assert shardline_here("cancel", photos / "ds").json["state"] == "cancelled"
    assert "was cancelled" in shardline_here("status", photos / "ds", status=1).json["error"]
    assert "no job is recorded" in shardline_here("status", photos / "raw", status=1).json["error"]


def test_other_options_need_a_restart_which_happens_once(submit, photos):
    photos.put("out/checkpoints/step-000000000001.npz", b"")
    photos.put("out/options.json", b'{"epochs": 5, "eval_crop": "center"}')
    assert "epochs was 5, now 1" in submit(status=1).json["error"]
    submit("--restart", "--no-wait")
    assert not photos.files("out/checkpoints")


def test_the_wheel_and_requirements_are_staged(submit, photos, tmp_path):
    wheel = wheel_named(tmp_path)
    requirements = write(tmp_path / "r.txt", "einops\r\n".encode("utf-16"))
    submit("--image", "", "--wheel", wheel, "--requirements", requirements, "--no-wait")
    staged = {Path(name).name: data for name, data in photos.files("out/staging").items()}
    assert staged == {wheel.name: wheel.read_bytes(), "requirements.txt": b"einops\r\n"}


def test_a_model_that_cannot_be_imported_starts_nothing(submit, service, tmp_path):
    write(tmp_path / "nets" / "mine.py", b"import left_behind")
    ended = submit("--package", tmp_path / "nets", "--model", "mine:build", status=2)
    assert "left_behind" in ended.json["error"]
    assert not service.jobs


def test_a_package_is_its_code_and_the_files_that_are_asked_for(submit, service, photos, tmp_path):
    key = b'{"private_key": "-----BEGIN PRIVATE KEY-----"}'
    files = {"mine.py": b"", "sub/more.py": b"", "sub/widths.yaml": b"a: 1", "patients.csv": b"x"}
    package = unpacked(tmp_path / "nets", files | {"service-account.json": key})
    flags = ("--package", package, "--no-wait")

    def staged():
        (archive,) = photos.files("out/staging").values()
        return sorted(zipfile.ZipFile(io.BytesIO(archive)).namelist())

    ended = submit(*flags, "--package-data", "*.json", status=2)
    assert "service-account.json holds a private key" in ended.json["error"]
    assert not photos.files("out")
    submit(*flags, "--package-data", "*.yaml")
    assert staged() == ["mine.py", "sub/more.py", "sub/widths.yaml"]


def test_a_job_is_not_started_over_the_users_files(submit, service, photos):
    photos.put("out/report.html", b"mine")
    assert "report.html is in the way" in submit(status=2).json["error"]
    assert not service.jobs


@pytest.mark.usefixtures("jobs_succeed")
def test_registering_for_tensorflow_serving_and_by_default(submit, service, photos):
    result = submit("--register", "--serving-image=us-central1-docker.pkg.dev/demo/r/serving").json
    (model,) = service.models
    assert model["artifactUri"] == photos / "out/serving"
    assert list(photos.files("out/serving")) == [
        "1/assets.extra/shardline.json",
        "1/saved_model.pb",
    ]
    container = model["containerSpec"]
    assert "--model_base_path=$(AIP_STORAGE_URI)" in container["args"]
    assert f"--rest_api_port={container['ports'][0]['containerPort']}" in container["args"]
    assert container["predictRoute"] == container["healthRoute"] + ":predict"
    assert "--model=1@1 " in result["deploy"][1]
    submit("--register", "--restart")
    assert "tf_opt-cpu.nightly" in service.models[1]["containerSpec"]["imageUri"]
    assert service.models[1]["artifactUri"] == photos / "out/model"


def test_following_a_job_shows_its_trainers_progress(submit, service, photos, eager_progress):
    def advance():
        service.jobs[0]["state"] = "JOB_STATE_RUNNING"
        photos.put("out/progress.txt", b"Epoch 3/9")
        if re.search(r"Vertex AI: [\w. ]+ so far; Epoch 3/9", sys.stderr.getvalue()):
            leave_model(photos, service)
        elif time.monotonic() > deadline:
            service.end("FAILED")

    photos.put("out/progress.txt", b"Of an earlier job")
    service.on_poll, deadline = advance, time.monotonic() + 60
    assert "earlier job" not in submit().stderr
