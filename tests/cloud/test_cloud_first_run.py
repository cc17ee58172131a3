"""A first run in a new project: it works, or it stops before it costs anything."""

import json
import re
import subprocess
import sys
import threading

import pytest
from test_vertex import INSTALLED, PLACE, TINY, add_class, dry_run, leave_model, shardline_here

import shardline
from cloud_project import AGENT, CALLER, METRIC
from support import ROOT, cli_json, encode, picture, write


@pytest.fixture
def photos(fake_gcs, service):
    add_class(fake_gcs, "red")
    add_class(fake_gcs, "blue")
    service.dataflow.bucket = fake_gcs
    service.on_poll = lambda: leave_model(fake_gcs, service)
    return fake_gcs


@pytest.fixture
def submit(photos):
    shardline.pack(photos / "raw", photos / "ds", progress=False)
    return lambda *flags, **options: shardline_here(
        "submit", photos / "ds", photos / "out", *PLACE, *TINY, *INSTALLED, *flags, **options
    )


def planned_run(photos, *flags):
    common = (*PLACE, *INSTALLED, "--model=resnet50_v1.5", "--dry-run")
    return shardline_here("run", photos / "raw", photos / "out", *common, *flags).json


def mend(service, ended):
    for line in re.findall(r"^    (gcloud .*)", ended.stderr, re.M):
        service.project.gcloud(line)


def test_the_readmes_command_names_every_problem_and_its_lines_mend_them(
    service, photos, monkeypatch
):
    (line,) = re.findall(r"^shardline (run gs://.*?) +#", (ROOT / "README.md").read_text(), re.M)
    command = line.replace("gs://photos", photos.url).split()[:3] + list(PLACE)
    assert line.split()[3:] == ["--project", "P", "--region", "R"]
    monkeypatch.setattr("builtins.input", lambda: "y")
    service.project.make_new()

    first = shardline_here(*command, status=1)
    (problem,) = first.json["problems"]
    assert all(
        f"{api}.googleapis.com" in problem["problem"]
        for api in ("aiplatform", "dataflow", "compute")
    )
    mend(service, first)
    second = shardline_here(*command, status=1)
    assert re.findall(r"roles/([\w.]+) gives", second.json["error"]) == [
        "dataflow.worker",
        "storage.objectUser",
    ]
    assert "Start, and pay" not in first.stderr + second.stderr
    assert (service.jobs, service.dataflow.jobs, photos.files("out")) == ([], [], {})
    mend(service, second)
    assert shardline_here(*command).json["model"] == photos / "out/model"
    assert len(service.jobs) == len(service.dataflow.jobs) == 1


def documented_roles():
    page = (ROOT / "docs/cloud/setup.md").read_text()
    return re.findall(
        r"^\| (You|The workers|The replicas) \| `roles/([\w.]+)` \| ([^|]+?) \|", page, re.M
    )


def test_without_any_one_documented_role_the_checks_name_it(service, photos, monkeypatch):
    from buckets import FakeBucket

    raw = FakeBucket(photos.endpoint)
    add_class(raw, "red")
    add_class(raw, "blue")
    monkeypatch.setenv("SHARDLINE_BILLING_PROJECT", "payer")
    members = {
        "You": CALLER,
        "The workers": "serviceAccount:w@b.c",
        "The replicas": "serviceAccount:r@b.c",
    }
    places = {
        "The project": ["demo"],
        "The source's bucket": [raw.url],
        "The output's bucket": [photos.url],
        "The workers' account": ["w@b.c"],
        "The replicas' account": ["r@b.c"],
        "The `--billing-project`": ["payer"],
        "The repository of their image": ["projects/p/locations/us/repositories/images"],
    }
    documented = {(members[who], role, *places[where]) for who, role, where in documented_roles()}
    assert len(documented) > 15
    service.project.foreign = {raw.url, "payer"}
    command = ["run", raw / "raw", photos / "out", *PLACE, *TINY, *INSTALLED, "--dry-run"]
    command += ["--service-account=r@b.c", "--", "--service_account_email=w@b.c"]
    command += ["--sdk_container_image=us-docker.pkg.dev/p/images/worker"]

    service.project.bindings = set(documented)
    assert "warning" not in shardline_here(*command).stderr
    for binding in sorted(documented):
        service.project.bindings = documented - {binding}
        only_for_checks = binding[1] in ("iam.securityReviewer", "serviceusage.serviceUsageViewer")
        ended = shardline_here(*command, status=0 if only_for_checks else 1)
        assert f"--role=roles/{binding[1]}" in ended.stderr
        mend(service, ended)
        assert service.project.bindings == documented


def test_unlike_problems_come_together_and_a_dry_run_finds_them_too(
    submit, service, photos, tmp_path
):
    service.project.apis.remove("aiplatform")
    wheel = write(tmp_path / "shardline-0.0.1-cp39-cp39-linux_x86_64.whl", b"")
    write(tmp_path / "nets/mine.py", b"import left_behind")
    flags = [
        "--accelerator=l4",
        "--service-account=absent@b.c",
        "--package",
        tmp_path / "nets",
        "--model=mine:build",
    ]
    error = submit(*flags, status=1).json["error"]
    for words in (
        "APIs are off",
        f"1 of the quota {METRIC}nvidia_l4_gpus",
        "absent@b.c does not exist",
        "left_behind",
    ):
        assert words in error
    assert "APIs are off" in submit("--dry-run", status=1).json["error"]
    assert "not a wheel" in submit("--image", "", "--wheel", wheel, status=2).json["error"]
    assert not service.jobs


def test_asking_for_quota_as_it_says_lets_the_job_start(submit, service):
    mend(service, submit("--accelerator=l4:2", "--batch-size=16", status=1))
    assert not service.jobs
    assert submit("--accelerator=l4:2", "--batch-size=16").json["state"] == "succeeded"


def test_vertex_ais_own_account_needs_a_role_on_another_projects_bucket(submit, service, photos):
    service.project.foreign.add(photos.url)
    service.project.bindings.add((CALLER, "owner", photos.url))
    mend(service, submit(status=1))
    assert (AGENT, "storage.objectUser", photos.url) in service.project.bindings
    assert submit().json["state"] == "succeeded"


@pytest.fixture
def large(photos, tmp_path):
    """Plans millions of steps."""
    shardline.pack(
        [{"bytes": encode(picture(i, (341, 256))), "label": str(i % 2)} for i in range(4)],
        photos / "big",
        split="train=1",
        progress=False,
    )
    common = ["submit", photos / "big", photos / "out", *PLACE, "--accelerator=auto", "--dry-run"]
    return lambda *flags: shardline_here(
        *common, "--model=resnet50_v1.5", "--epochs=1000000", *flags
    )


def test_auto_keeps_to_the_quota_and_says_what_more_would_save(large, service, monkeypatch):
    usual = large()
    assert usual.json["machine"]["family"] in ("t4", "v100", "a100")
    amount, name = re.search(
        rf"% of the cost. It needs (\d+) of the quota {METRIC}(\w+)", usual.stderr
    ).groups()
    service.project.quota[name] = int(amount)
    assert large().json["machine"]["kind"] == "tpu"
    service.project.quota = {"cpus": 20}
    assert large().json["machine"]["name"] == "cpu"
    monkeypatch.delenv("SHARDLINE_VERTEX_ENDPOINT")
    unreached = large().json
    assert (unreached["checked"], unreached["machine"]) == (False, usual.json["machine"])


def test_the_time_limit_caps_the_bill(submit, service):
    said = submit().stderr
    assert service.jobs[0]["jobSpec"]["scheduling"]["timeout"] == "7200s"
    assert "at most $0.88: it is stopped after 2 hours" in said


def test_without_an_estimate_the_cap_is_vertex_ais_week():
    most = dry_run("--accelerator=tpu-v5e:16")["most_usd"]
    assert most == pytest.approx(7 * 24 * 22.08, abs=0.02)


def test_a_job_that_stays_queued_says_why(submit, service, photos, monkeypatch):
    monkeypatch.setattr("shardline.vertex.launch.service.USUAL_WAIT", 0)
    assert submit().stderr.count("usually short of quota") == 1


def test_status_and_cancel_cover_packing(service, photos):
    service.dataflow.bucket = None
    shardline_here("pack", photos / "raw", photos / "ds", "--runner=dataflow", *PLACE, "--no-wait")
    assert shardline_here("status", photos / "ds").json["state"] == "pending"
    assert shardline_here("cancel", photos / "ds").json["state"] == "cancelled"
    assert "was cancelled" in shardline_here("status", photos / "ds", status=1).json["error"]
    assert "no job is recorded" in shardline_here("status", photos / "raw", status=1).json["error"]


def test_a_job_in_another_region_is_not_paid_for_twice(submit, service):
    service.on_poll = lambda: None
    name = submit("--no-wait").json["name"]
    assert submit("--no-wait", "--region=europe-west4").json["name"] == name
    assert len(service.jobs) == 1


@pytest.mark.parametrize("command", ["run", "submit", "pack"])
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
            "run": ["run", photos / "raw", photos / out, *TINY, *INSTALLED, "--yes"],
            "submit": ["submit", photos / "packed", photos / out, *TINY, *INSTALLED],
            "pack": ["pack", photos / "raw", photos / out, "--runner=dataflow"],
        }[command]
        left[0] = stop_at
        shardline_here(*arguments, *PLACE, status=None)
        if left[0] > 0:
            break
        shardline_here(*arguments, *PLACE)
        assert len(service.jobs) == (command != "pack") * stop_at
        assert len(service.dataflow.jobs) == (command != "submit") * stop_at
    assert stop_at > 2


@pytest.mark.parametrize(
    ("flags", "strategy"),
    [
        ("h100:1", "FLEX_START"),
        ("h100:1 --spot", "SPOT"),
        ("h100:8", "STANDARD"),
        ("a100 --flex-start", "FLEX_START"),
        ("b200", "FLEX_START"),
        ("h200 --reservation any", "STANDARD"),
    ],
)
def test_scarce_machines_come_by_flex_start(flags, strategy):
    spec = dry_run("--accelerator", *flags.split())["job"]["jobSpec"]
    assert spec["scheduling"]["strategy"] == strategy


def test_a_reservation_reaches_the_job():
    from google.cloud.aiplatform_v1 import CustomJob

    name = "projects/demo/zones/us-central1-a/reservations/mine"
    made = CustomJob.from_json(
        json.dumps(dry_run("--accelerator=h200", "--reservation", name)["job"])
    )
    assert made.job_spec.worker_pool_specs[0].machine_spec.reservation_affinity.values == [name]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--accelerator a100:4 --region europe-west2", "no a100:4 in europe-west2"),
        ("--accelerator l4 --region europe-west1", "no l4:1 in europe-west1"),
        ("--accelerator t4 --region europe-west6", "no t4:1 in europe-west6"),
        ("--accelerator cpu --region nowhere-land9", "no cpu in nowhere-land9"),
        ("--accelerator t4 --flex-start", "--flex-start is for"),
        ("--accelerator a100 --flex-start --spot", "exclude each other"),
        ("--accelerator a100 --reservation mine", "projects/PROJECT/zones"),
    ],
)
def test_what_cannot_be_had_is_refused(flags, words):
    assert words in dry_run(*flags.split(), status=2)["error"]


YAML = """network: projects/1/global/networks/ours
encryption_spec: {kms_key_name: key}
workerPoolSpecs:
- diskSpec: {bootDiskSizeGb: 500}
  containerSpec: {env: [{name: PROXY, value: p}]}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_job_spec_and_the_companys_settings_reach_every_replica(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("SHARDLINE_BILLING_PROJECT", "payer")
    monkeypatch.setenv("SHARDLINE_GCS_ENDPOINT", "https://storage-ours.p.example.test")
    file = write(tmp_path / "spec.yaml", YAML.replace("\n", "\r\n").encode(encoding))
    job = dry_run(
        "--accelerator=t4", "--workers=3", "--job-spec", file, "--pip-index-url=https://ours"
    )["job"]
    assert job["encryptionSpec"] == {"kmsKeyName": "key"}
    assert job["jobSpec"]["network"].endswith("/ours")
    for pool in job["jobSpec"]["workerPoolSpecs"]:
        assert pool["diskSpec"] == {"bootDiskSizeGb": 500}
        names = {variable["name"] for variable in pool["containerSpec"]["env"]}
        assert names > {
            "PROXY",
            "PIP_INDEX_URL",
            "SHARDLINE_BILLING_PROJECT",
            "SHARDLINE_GCS_ENDPOINT",
        }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("netwrok: a", "netwrok"),
        ("- a", "no fields"),
        ("a: [", "cannot use"),
        ("scheduling: {timeout: 9s}", "--time-limit"),
        ("workerPoolSpecs: [{replicaCount: 9}]", "replicaCount"),
    ],
)
def test_a_wrong_job_spec_is_explained(tmp_path, text, words):
    file = write(tmp_path / "spec.yaml", text.encode())
    assert words in dry_run("--accelerator=cpu", "--job-spec", file, status=2)["error"]


def test_googles_client_gets_the_payer_and_the_private_endpoint(monkeypatch):
    from google.auth.credentials import AnonymousCredentials

    from shardline.cloud.buckets import open_bucket

    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    monkeypatch.setattr("google.auth.default", lambda **_: (AnonymousCredentials(), None))
    monkeypatch.setenv("SHARDLINE_BILLING_PROJECT", "payer")
    monkeypatch.setenv("SHARDLINE_GCS_ENDPOINT", "localhost:9")
    bucket = open_bucket("photos")
    assert (bucket.user_project, bucket.client.api_endpoint) == ("payer", "https://localhost:9")


def test_registering_for_tensorflow_serving_and_by_default(submit, service, photos):
    result = submit("--register", "--serving-image=us-central1-docker.pkg.dev/demo/r/serving").json
    (model,) = service.models
    assert model["artifactUri"] == photos / "out/serving"
    assert list(photos.files("out/serving")) == ["1/saved_model.pb"]
    container = model["containerSpec"]
    assert "--model_base_path=$(AIP_STORAGE_URI)" in container["args"]
    assert f"--rest_api_port={container['ports'][0]['containerPort']}" in container["args"]
    assert container["predictRoute"] == container["healthRoute"] + ":predict"
    assert "--model=1@1 " in result["deploy"][1]
    submit("--register", "--restart")
    assert "tf_opt-cpu.nightly" in service.models[1]["containerSpec"]["imageUri"]
    assert service.models[1]["artifactUri"] == photos / "out/model"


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
from shardline.vertex import replica

def stuck_in_a_collective(description):
    say("Epoch 3/9")
    threading.Event().wait()

replica.train.run = stuck_in_a_collective
replica.run({"output": sys.argv[1], "runtime": {"tpu": ""}, "stall_limit": 1})
"""
    assert subprocess.run([sys.executable, "-c", script, fake_gcs / "out"]).returncode == 1
    cause = fake_gcs.files("out")["failure.txt"].decode()
    assert re.match("it made no progress for 0:00:01, in wait .* last words were: Epoch 3/9", cause)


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

    from shardline.vertex.launch import trial

    name = "mobilenet_1_0_224_tf_no_top.h5"
    monkeypatch.setattr(
        "keras.src.utils.file_utils.get_file", lambda *_, **__: str(tmp_path / name)
    )
    monkeypatch.setattr(keras.Model, "load_weights", lambda *_: None)
    write(tmp_path / name, b"weights")
    (tmp_path / "staged").mkdir()
    trial.main("mobilenet", "32", "2", "tensorflow", "pretrained", str(tmp_path / "staged"))
    assert (tmp_path / "staged/models" / name).read_bytes() == b"weights"


@pytest.mark.parametrize(
    ("flags", "resize"),
    [("--augment=none", 256), ("--augment=imagenet", 403), ("--train-size=160", 256)],
)
def test_run_packs_large_enough_for_its_crops(photos, flags, resize):
    assert planned_run(photos, flags)["pack"]["options"]["resize"] == resize


def test_a_run_that_the_first_release_packed_keeps_its_size(photos):
    shardline.pack(photos / "raw", photos / "out/dataset", resize=256, progress=False)
    assert planned_run(photos)["run"] == 1


def test_a_project_number_is_refused_before_the_listing():
    arguments = [
        "run",
        "gs://photos/raw",
        "gs://photos/out",
        "--project=1234",
        "--region=us-central1",
    ]
    assert "not its number" in cli_json(*arguments, status=2)["error"]
