"""--compile-for. The slow tests use the real TPU compiler, in a namespace that has no network."""

import importlib.metadata
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT, cli
from trainer import colour_dataset

COMPILERS = ["cpu", pytest.param("tpu", marks=pytest.mark.slow)]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return colour_dataset(tmp_path_factory.mktemp("data"), train=2)


@pytest.fixture(scope="module")
def libtpu(tmp_path_factory):
    """Outside .venv, so that no test with a network can load it."""
    folder = tmp_path_factory.mktemp("libtpu")
    (pin,) = (r for r in importlib.metadata.requires("jax") if r.startswith("libtpu=="))
    install = [Path(sys.executable).with_name("uv"), "pip", "install", "--no-deps", "--target"]
    if subprocess.run([*install, folder, pin.partition(";")[0]]).returncode:
        pytest.skip("libtpu cannot be installed from this package index")
    return folder


@pytest.fixture
def compile_for(dataset, tmp_path, request):
    def run(compiler, accelerator, *flags, status=0, **variables):
        flags = ("--json", "--model=small", "--compile-for", accelerator, *flags)
        job = cli("train", dataset, tmp_path / "out", *flags, "--dry-run").stdout
        command = [sys.executable, ROOT / "tests/helpers/cpu_slice.py"]
        if compiler == "tpu":
            command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", "shardline.job"]
            variables |= {"PYTHONPATH": request.getfixturevalue("libtpu"), "TPU_LOG_DIR": tmp_path}
        ended = subprocess.run([*command, job], env=os.environ | variables, stdout=subprocess.PIPE)
        assert ended.returncode == status
        assert not (tmp_path / "out").exists()
        return json.loads(ended.stdout)

    return run


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    ("accelerator", "devices"), [("tpu-v3:32", 32), ("tpu-v5e:16", 16), ("tpu-v6e:16", 16)]
)
def test_both_steps_compile(compile_for, compiler, accelerator, devices):
    result = compile_for(compiler, accelerator, "--mixup=0.2", "--cutmix=1", "--precision=bfloat16")
    assert (result["fits"], result["batch_size"]) == (True, 32 * devices)
    weights = 4 * 240_000
    assert weights < result["steps"]["evaluation"] < result["steps"]["training"]
    assert 3 * weights < result["bytes_per_device"] < result["device_bytes"]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_batch_that_cannot_fit_is_reported(compile_for, compiler):
    result = compile_for(compiler, "tpu-v5e:4", "--size=1024", "--batch-size=8192", status=1)
    assert not result["fits"]
    assert result["bytes_per_device"] > result["device_bytes"]


def test_the_size_is_read_from_the_compilers_refusal(compile_for):
    refusal = "RESOURCE_EXHAUSTED: Ran out of memory in memory space hbm. Used 20.5G of 15.5G hbm."
    result = compile_for("cpu", "tpu-v5e:4", status=1, REFUSAL=refusal)
    assert (result["fits"], result["bytes_per_device"]) == (False, 20.5 * 2**30)


def test_only_tpus_are_compiled_for(dataset, tmp_path):
    assert "takes a TPU" in cli("train", dataset, tmp_path, "--compile-for=v100", status=2).stderr
