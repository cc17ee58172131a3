"""A first run in a new project: it works, or it stops before it costs anything."""

import re

import pytest

import shardline
from cloud_project import AGENT, CALLER, METRIC
from cloud_support import INSTALLED, PLACE, TINY, add_class, shardline_here
from support import ROOT, cli_json, encode, picture, write


def mend(service, ended):
    for line in re.findall(r"^    (gcloud .*)", ended.stderr, re.M):
        service.project.gcloud(line)


@pytest.mark.usefixtures("jobs_succeed")
@pytest.mark.parametrize("on_vertex", [False, True])
def test_the_readmes_command_names_every_problem_and_its_lines_mend_them(
    service, photos, monkeypatch, on_vertex
):
    (line,) = re.findall(r"^shardline (run gs://.*?) +#", (ROOT / "README.md").read_text(), re.M)
    command = line.replace("gs://photos", photos.url).split()[:3] + list(PLACE)
    assert line.split()[3:] == ["--project", "P", "--region", "R"]
    command += ["--accelerator=auto"] * on_vertex
    monkeypatch.setattr("builtins.input", lambda: "y")
    service.project.make_new()

    first = shardline_here(*command, status=1)
    (problem,) = first.json["problems"]
    assert all(
        f"{api}.googleapis.com" in problem["problem"]
        for api in ("aiplatform",) * on_vertex + ("dataflow", "compute")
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
    if on_vertex:
        assert shardline_here(*command).json["model"] == photos / "out/model"
        assert len(service.jobs) == len(service.dataflow.jobs) == 1
    else:
        assert shardline_here(*command, "--dry-run").json["trains_here"]


def documented_roles():
    page = (ROOT / "docs/cloud/setup.md").read_text()
    return re.findall(
        r"^\| (You|The workers|The replicas) \| `roles/([\w.]+)` \| ([^|]+?) \|", page, re.M
    )


@pytest.mark.usefixtures("jobs_succeed")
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


@pytest.mark.usefixtures("jobs_succeed")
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


@pytest.mark.usefixtures("jobs_succeed")
def test_asking_for_quota_as_it_says_lets_the_job_start(submit, service):
    mend(service, submit("--accelerator=l4:2", "--batch-size=16", status=1))
    assert not service.jobs
    assert submit("--accelerator=l4:2", "--batch-size=16").json["state"] == "succeeded"


@pytest.mark.usefixtures("jobs_succeed")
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


@pytest.mark.usefixtures("jobs_succeed")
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


def test_a_project_number_is_refused_before_the_listing():
    arguments = [
        "run",
        "gs://photos/raw",
        "gs://photos/out",
        "--project=1234",
        "--region=us-central1",
    ]
    assert "not its number" in cli_json(*arguments, status=2)["error"]


def test_the_workers_need_a_role_on_every_place_that_pack_reads(photos, service):
    from buckets import FakeBucket

    other = FakeBucket(photos.endpoint)
    service.project.foreign.add(other.url)
    flags = ("--validation", photos / "held-out.csv", "--validation-root", other / "images")
    command = ("pack", photos / "raw", photos / "ds", "--runner=dataflow", *PLACE, "--no-wait")
    (problem,) = shardline_here(*command, *flags, status=1).json["problems"]
    assert f"on {other.url}, which roles/storage.objectViewer gives" in problem["problem"]


def test_a_network_that_is_down_is_not_blamed_on_the_login():
    from google.auth.exceptions import TransportError

    from shardline._cloud.connection import explained

    with pytest.raises(shardline.ShardlineError, match="Check the network"), explained("read"):
        raise TransportError("no route")
