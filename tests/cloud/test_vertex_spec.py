"""The CustomJob that flags and --job-spec make."""

import base64
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cloud_support import PLACE, dry_run, shardline_here
from support import cli_json, write


# Vertex AI's own table of machines, kept apart from the catalogue that it checks.
def gpu_counts(machine_type, accelerator):
    series, _, size = machine_type.rpartition("-")
    if series in ("n1-standard", "n1-highmem", "n1-highcpu"):
        most_vcpus = {
            "NVIDIA_TESLA_V100": {1: 8, 2: 16, 4: 32, 8: 96},
            "NVIDIA_TESLA_T4": {1: 16, 2: 32, 4: 96},
        }
        return [count for count, most in most_vcpus[accelerator].items() if int(size) <= most]
    if (series, accelerator) == ("g2-standard", "NVIDIA_L4"):
        return [{4: 1, 8: 1, 12: 1, 16: 1, 32: 1, 24: 2, 48: 4, 96: 8}[int(size)]]
    built_in = {
        "a2-highgpu": "NVIDIA_TESLA_A100",
        "a2-megagpu": "NVIDIA_TESLA_A100",
        "a2-ultragpu": "NVIDIA_A100_80GB",
        "a3-highgpu": "NVIDIA_H100_80GB",
        "a3-megagpu": "NVIDIA_H100_MEGA_80GB",
        "a3-ultragpu": "NVIDIA_H200_141GB",
    }
    return [int(size.removesuffix("g"))] if built_in[series] == accelerator else []


def is_pod(machine):
    """Checks a TPU's MachineSpec on the way."""
    if machine.machine_type == "cloud-tpu":
        assert machine.accelerator_type.name in ("TPU_V2", "TPU_V3")
        assert machine.accelerator_count == 8 or machine.accelerator_count % 32 == 0
        return machine.accelerator_count > 8
    assert (machine.accelerator_type, machine.accelerator_count) == (0, 0)
    one_host = {"1t": "1x1", "4t": "2x2", "8t": "2x4"}
    host = machine.machine_type.removeprefix("ct5lp-hightpu-").removeprefix("ct6e-standard-")
    if one_host[host] == machine.tpu_topology:
        return False
    assert host == "4t"
    assert machine.tpu_topology in ("2x4", "4x4", "4x8", "8x8", "8x16", "16x16")
    return True


@pytest.fixture
def python(monkeypatch):
    """Sets the minor version of the Python that seems to launch the job."""
    return lambda minor: monkeypatch.setattr("shardline._vertex.spec.container.PYTHON_MINOR", minor)


def test_every_catalogue_entry_gives_a_job_that_keeps_the_rules(python):
    from google.cloud.aiplatform_v1 import CustomJob

    python(12)
    entries = cli_json("advise", "--list")["machines"]
    assert {"cpu", "v100:8", "tpu-v2:8", "tpu-v3:32"} <= {entry["name"] for entry in entries}
    for entry in entries:
        on_tpu = entry["kind"] == "tpu"
        region = (entry["regions"] or ["us-central1"])[0]
        for workers in [1] if on_tpu else [1, 3]:
            flags = ("--accelerator", entry["name"], "--workers", workers, "--region", region)
            pools = CustomJob.from_json(
                json.dumps(dry_run(*flags)["job"])
            ).job_spec.worker_pool_specs
            assert [pool.replica_count for pool in pools] == ([1, 2] if workers > 1 else [1])
            for pool in pools:
                machine, container = pool.machine_spec, pool.container_spec
                assert "python_package_spec" not in pool
                assert container.command
                on_jax = on_tpu and (is_pod(machine) or "6e" in machine.machine_type)
                pins = " ".join(json.loads(container.args[-1])["pins"])
                assert ("tensorflow-tpu" in pins) == (on_tpu and not on_jax)
                assert ("jax[tpu]" in pins) == on_jax
                if entry["kind"] == "gpu":
                    counts = gpu_counts(machine.machine_type, machine.accelerator_type.name)
                    assert machine.accelerator_count in counts
                    assert "nvidia-cudnn-cu12==9.10." in pins


def test_tensorflow_on_a_pod_keeps_the_images_entry_point_and_gets_pjrt():
    (pool,) = dry_run("--accelerator=tpu-v5e:16", "--image=i")["job"]["jobSpec"]["workerPoolSpecs"]
    container = pool["containerSpec"]
    assert "command" not in container
    assert all(re.fullmatch(r"[\w.+/=-]+", word) for word in container["args"])
    assert json.loads(base64.b64decode(container["args"][-1]))["run"][1] == "shardline.job"
    variables = {variable["name"]: variable["value"] for variable in container["env"]}
    assert variables["NEXT_PLUGGABLE_DEVICE_USE_C_API"] == "true"
    assert variables["TF_PLUGGABLE_DEVICE_LIBRARY_PATH"] == "/lib/libtpu.so"


@pytest.mark.parametrize(
    ("flags", "minor"), [("tpu-v2:8 --backend tensorflow", 13), ("tpu-v2:32", 10)]
)
def test_a_python_that_the_tpu_wheels_lack_is_refused(python, flags, minor):
    python(minor)
    assert f"this Python, 3.{minor}" in dry_run("--accelerator", *flags.split(), status=2)["error"]


@pytest.mark.parametrize(
    ("flags", "backend"), [("tpu-v2:8", "jax"), ("tpu-v2:8 --image i", "auto"), ("v100:1", "auto")]
)
def test_a_tpu_gets_jax_where_tensorflow_has_no_build_for_this_python(python, flags, backend):
    python(13)
    (pool,) = dry_run("--accelerator", *flags.split())["job"]["jobSpec"]["workerPoolSpecs"]
    last = json.loads(pool["containerSpec"]["args"][-1])
    replica = json.loads(last["run"][-1]) if "run" in last else last
    assert replica["plan"]["runtime"].get("backend", "auto") == backend
    assert ("jax[tpu]" in " ".join(last.get("pins", []))) == (backend == "jax")


@pytest.mark.parametrize(("minor", "model"), [(12, "efficientnetv2s"), (13, "dinov2-base")])
def test_the_plan_and_the_model_suit_the_back_end_that_a_tpu_gets(python, minor, model):
    python(minor)
    flags = ("--accelerator", "tpu-v2:8", "--dry-run", *PLACE)
    plan = shardline_here("submit", "gs://photos/ds", "gs://photos/out", *flags).stderr
    assert model in plan
    assert ("on JAX" in plan) == (minor == 13)


def test_flags_reach_the_job():
    from vertex_service import expand

    flags = "--accelerator v100:2 --spot --time-limit 1.5h --service-account a@b.c --image i "
    flags += (
        "--label team=maps --label a=1,b= --mixup 0.2 --restart --project demo --region us-west1"
    )
    output = "gs://photos/$(HOME) $$ 'é'"
    made = cli_json("submit", "gs://photos/ds", output, "--dry-run", *flags.split())["job"]
    spec = made["jobSpec"]
    assert made["labels"].items() > {"team": "maps", "a": "1", "b": ""}.items()
    assert spec["scheduling"] == {"strategy": "SPOT", "timeout": "5400s"}
    assert spec["serviceAccount"] == "a@b.c"
    argument = spec["workerPoolSpecs"][0]["containerSpec"]["args"][-1]
    described = json.loads(expand(argument, {"HOME": "/root"}))["plan"]
    assert described["output"] == spec["baseOutputDirectory"]["outputUriPrefix"] == output
    assert described["options"].items() > {"mixup": 0.2, "batch_size": 64}.items()
    assert described["runtime"].items() > {"device": "gpu", "restart": False}.items()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--accelerator v100:3", "v100:"),
        ("--accelerator tpu-v3:32", "europe-west4"),
        ("--accelerator tpu-v2:32 --spot", "--spot"),
        ("--accelerator tpu-v2:8 --workers 2", "--workers"),
        ("--accelerator tpu-v2:8 --model hf://timm/resnet18.a1_in1k", "KerasHub"),
        ("--accelerator tpu-v2:32 --backend tensorflow", "--image"),
        ("--accelerator tpu-v2:32 --image i --policy rand", "--policy needs the native loader"),
        ("--accelerator v100:8 --batch-size 100", "Try 104"),
        ("--accelerator cpu --device gpu", "--device"),
        ("--accelerator cpu --region us-central1-a", "expected a region"),
        ("--accelerator cpu --label Team=x", "lower-case"),
        ("--accelerator cpu --time-limit 12", "12h"),
        ("--accelerator cpu --weights out --model small --size 8", "cannot reach"),
        ("--accelerator cpu --model nets:build", "--package"),
        ("--accelerator cpu --package /nonexistent", "no such folder"),
    ],
)
def test_what_vertex_would_refuse_is_refused_first(python, flags, message):
    python(12)
    assert message in dry_run(*flags.split(), status=2)["error"]


def test_without_an_estimate_the_cap_is_vertex_ais_week():
    most = dry_run("--accelerator=tpu-v5e:16")["most_usd"]
    assert most == pytest.approx(7 * 24 * 22.08, abs=0.02)


@pytest.mark.parametrize(
    ("flags", "strategy"),
    [
        ("h100:1", "FLEX_START"),
        ("h100:1 --spot", "SPOT"),
        ("h100:8", "STANDARD"),
        ("a100 --flex-start", "FLEX_START"),
        ("h200", "FLEX_START"),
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


def test_an_edited_job_spec_is_read_anew(tmp_path):
    for network in "first", "other":
        file = write(tmp_path / "spec.yaml", f"network: {network}".encode())
        os.utime(file, (0, 0))
        job = dry_run("--accelerator=cpu", "--job-spec", file)["job"]
        assert job["jobSpec"]["network"] == network


def test_a_job_specs_labels_may_have_the_names_of_fields(tmp_path):
    labels = {"env": "prod", "timeout": "long"}
    file = write(tmp_path / "spec.json", json.dumps({"labels": labels}).encode())
    job = dry_run("--accelerator=cpu", "--job-spec", file)["job"]
    assert job["labels"].items() > labels.items()


def test_a_job_spec_enlarges_a_disk_whose_type_the_machine_fixes(tmp_path):
    file = write(tmp_path / "spec.yaml", YAML.encode())
    (pool,) = dry_run("--accelerator=h200", "--job-spec", file)["job"]["jobSpec"]["workerPoolSpecs"]
    assert pool["diskSpec"] == {"bootDiskType": "hyperdisk-balanced", "bootDiskSizeGb": 500}


@pytest.mark.slow
@pytest.mark.parametrize("minor", range(10, 14))
@pytest.mark.parametrize(
    "files", ["gpu presets", "tpu", "cpu pipeline", "cpu jax jax-tpu presets", "cpu jax jax-gpu"]
)
def test_the_pinned_requirements_resolve(files, minor, tmp_path):
    from shardline._vertex.spec.container import PYTHONS, pins

    uv = Path(sys.executable).with_name("uv")
    target = ["--python-version", f"3.{minor}", "--python-platform", "x86_64-manylinux_2_36"]
    wanted = "\n".join(pins("common", *files.split()))
    command = [uv, "pip", "compile", "--quiet", *target, "-"]
    ended = subprocess.run(command, input=wanted, capture_output=True, text=True)
    should = all(minor in PYTHONS.get(file, [minor]) for file in files.split())
    if should and "libtpu was not found in the package registry" in " ".join(ended.stderr.split()):
        (tmp_path / "excluded.txt").write_text("libtpu\n")
        command += ["--excludes", tmp_path / "excluded.txt"]
        subprocess.run(command, input=wanted, text=True, check=True)
        pytest.skip("all but libtpu resolve, and this package index lacks that")
    assert (ended.returncode == 0) == should, ended.stderr
