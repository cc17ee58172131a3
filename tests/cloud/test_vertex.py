"""submit, status, cancel and the cloud's run, against the stand-in job service and a fake bucket.

Loading Google's SDKs takes seconds, so most tests run the program's Python half in this process.
"""

import base64
import contextlib
import io
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest
from PIL import Image

import shardline
from beam_support import wheel_named
from shardline import job
from support import cli, cli_json, encode, write

NATIVE = Path(shardline.__file__).parent / "bin" / "shardline"
PLACE = ("--project", "demo", "--region", "us-central1")
TINY = ("--size", 8, "--batch-size", 8, "--epochs", 1)
INSTALLED = ("--accelerator", "cpu", "--image", "trainer")  # This environment is the image.
COLOURS = {"red": (200, 30, 30), "blue": (30, 30, 200), "green": (30, 200, 30)}
OWN_MODEL = """
import keras

def build(classes, size):
    layers = [keras.layers.Rescaling(1 / 64, -2), keras.layers.GlobalAveragePooling2D()]
    head = keras.layers.Dense(classes, kernel_initializer="zeros")
    return keras.Sequential([keras.Input((size, size, 3)), *layers, head])
"""


class Ended(NamedTuple):
    json: dict
    stderr: str


def shardline_here(command, *arguments, status=0):
    words = [NATIVE, command, "--json", *map(str, arguments)]
    echo = os.environ | {"SHARDLINE_PYTHON": "echo"}
    native = subprocess.run(words, env=echo, capture_output=True, text=True)
    out, err = io.StringIO(), io.StringIO()
    if returned := native.returncode:
        out.write(native.stdout)
    else:
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            returned = job.main([native.stdout.removeprefix("-m shardline.job ")])
    assert status in (returned, None), native.stderr + err.getvalue()
    return Ended(json.loads(out.getvalue() or "{}"), native.stderr + err.getvalue())


def dry_run(*flags, status=0):
    paths = ("gs://photos/ds", "gs://photos/out")
    return shardline_here("submit", *paths, *PLACE, "--dry-run", *flags, status=status).json


def swatch(name, i=0):
    return encode(Image.new("RGB", (16, 12), tuple(value + i for value in COLOURS[name])))


def add_class(bucket, name):
    for i in range(24):
        bucket.put(f"raw/{name}/{i}.jpg", swatch(name, i))


def leave_model(bucket, service, folder="out"):
    """Ends the latest job as a trainer would."""
    metrics = {"test": {"count": 4, "accuracy": 1.0, "top5": 1.0, "loss": 0.1}}
    bucket.put(f"{folder}/model/saved_model.pb", b"graph")
    bucket.put(f"{folder}/metrics.json", json.dumps(metrics).encode())
    service.end("SUCCEEDED")


@pytest.fixture
def photos(fake_gcs):
    add_class(fake_gcs, "red")
    add_class(fake_gcs, "blue")
    return fake_gcs


@pytest.fixture
def submit(photos, service):
    shardline.pack(photos / "raw", photos / "ds", progress=False)
    return lambda *flags, **options: shardline_here(
        "submit", photos / "ds", photos / "out", *PLACE, *TINY, *INSTALLED, *flags, **options
    )


@pytest.fixture
def run(photos, service):
    return lambda *flags, **options: shardline_here(
        "run", photos / "raw", photos / "out", *PLACE, *TINY, *INSTALLED, *flags, **options
    )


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
        "a4-highgpu": "NVIDIA_B200",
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


def test_every_catalogue_entry_gives_a_job_that_keeps_the_rules():
    from google.cloud.aiplatform_v1 import CustomJob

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


@pytest.mark.parametrize(("accelerator", "minor"), [("tpu-v2:8", 13), ("tpu-v2:32", 10)])
def test_a_python_that_the_tpu_wheels_lack_is_refused(monkeypatch, accelerator, minor):
    from shardline.vertex.spec import container

    monkeypatch.setattr(
        container, "sys", SimpleNamespace(version_info=SimpleNamespace(minor=minor))
    )
    assert f"this Python, 3.{minor}" in dry_run("--accelerator", accelerator, status=2)["error"]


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
    described = json.loads(expand(argument, {"HOME": "/root"}))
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
def test_what_vertex_would_refuse_is_refused_first(flags, message):
    assert message in dry_run(*flags.split(), status=2)["error"]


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


def test_a_failed_job_gives_its_message_and_the_trainers(submit, service, photos):
    def fail():
        photos.put("out/failure.txt", b"the loss is not a number")
        service.end("FAILED", "The replica exited with a non-zero status of 1.")

    service.on_poll = fail
    for ended in submit(status=1), shardline_here("status", photos / "out", status=1):
        assert "status of 1. The trainer said: the loss is not a number" in ended.json["error"]
        assert "us-central1/training/1?project=demo" in ended.json["error"]


def test_status_and_cancel_take_an_output_a_name_or_a_number(submit, photos):
    name = submit("--no-wait").json["name"]
    for reference in [photos / "out/"], [name], [1, *PLACE]:
        assert shardline_here("status", *reference).json["state"] == "pending"
    assert shardline_here("cancel", photos / "out").json["state"] == "cancelled"
    assert "was cancelled" in shardline_here("status", name, status=1).json["error"]
    assert "does not exist" in shardline_here("cancel", 7, *PLACE, status=1).json["error"]


def test_other_options_need_a_restart_which_happens_once(submit, photos):
    photos.put("out/checkpoints/step-000000000001.npz", b"")
    photos.put("out/options.json", b'{"epochs": 5}')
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


def test_run_checks_and_asks_before_it_spends(run, service, photos, monkeypatch):
    assert (
        "where the job runs, europe-west4"
        in run("--region", "europe-west4", "--runner=local", status=1).stderr
    )
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
    asked = run(status=1).stderr
    for part in (
        "48 images",
        "--resize 11",
        "--runner dataflow",
        "hours, $",
        "at most $",
        "Start, and pay",
    ):
        assert part in asked
    assert not service.jobs
    assert not photos.files("out")


def test_run_chooses_a_machine(run):
    planned = run(
        "--accelerator", "auto", "--model", "resnet50_v1.5", "--size", 224, "--dry-run"
    ).json
    machine = planned["job"]["jobSpec"]["workerPoolSpecs"][0]["machineSpec"]
    assert machine["machineType"] == planned["machine"]["machine_type"]
    assert planned["estimate"]["usd"]["low"] > 0
    assert planned["pack"]["options"]["resize"] == 290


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
        patch.setattr("shardline.beam.launch.describe_job", interrupt)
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
    assert json.loads(container["args"][-1])["options"]["flip"] is False
    assert service.jobs[0]["labels"]["a"] == "b"


def classify(bucket, folder, names, scratch):
    import tensorflow as tf

    for name, data in bucket.files(f"{folder}/model").items():
        write(scratch / folder / name, data)
    model = tf.saved_model.load(str(scratch / folder))
    found = model.serve([swatch(name) for name in names])["class_name"]
    return [name.decode() for name in found.numpy()]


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
    assert classify(photos, "out/run-0002", COLOURS, tmp_path) == list(COLOURS)
    assert photos.files("out/model") == last_week
    assert later["registered"] == first["registered"].replace("@1", "@2")
    assert shardline_here("status", photos / "out").json["output"] == photos / "out/run-0002"


def test_a_local_run_is_numbered_once_its_source_has_changed(tmp_path):
    def output():
        echo = os.environ | {"SHARDLINE_PYTHON": "echo"}
        printed = subprocess.check_output([NATIVE, "run", tmp_path / "raw", out], env=echo)
        return Path(json.loads(printed.removeprefix(b"-m shardline.job "))["output"])

    out = tmp_path / "out"
    for i in range(10):
        write(tmp_path / f"raw/red/{i}.jpg", swatch("red", i))
    write(output() / "metrics.json", b"{}")
    assert output() == out
    write(tmp_path / "raw/blue/0.jpg", swatch("blue"))
    assert output() == output() == out / "run-0002"
    assert "--project" in cli("run", tmp_path / "raw", out, "--spot", status=2).stderr


@pytest.mark.slow
def test_the_start_up_command_works_in_a_clean_environment(submit, service, photos, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "clean"], check=True)
    service.execute, service.python_folder = True, tmp_path / "clean" / "bin"
    assert submit("--image", "").json["metrics"]["train"]["count"] > 0
    assert list((tmp_path / "clean").glob("lib/*/site-packages/shardline/_native.*"))


@pytest.mark.slow
@pytest.mark.parametrize("minor", range(10, 14))
@pytest.mark.parametrize(
    "files", ["gpu presets", "tpu", "cpu pipeline", "cpu jax jax-tpu presets", "cpu jax jax-gpu"]
)
def test_the_pinned_requirements_resolve(files, minor):
    from shardline.vertex.spec.container import PYTHONS, pins

    uv = Path(sys.executable).with_name("uv")
    target = ["--python-version", f"3.{minor}", "--python-platform", "x86_64-manylinux_2_36"]
    wanted = "\n".join(pins("common", *files.split()))
    command = [uv, "pip", "compile", "--quiet", *target, "-"]
    resolves = subprocess.run(command, input=wanted.encode()).returncode == 0
    assert resolves == all(minor in PYTHONS.get(file, [minor]) for file in files.split())
