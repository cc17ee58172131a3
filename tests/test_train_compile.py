"""--compile-for, with the real TPU compiler in a namespace that has no network."""

import json
import os
import platform
import subprocess

import pytest

from support import PROGRAM, ROOT, cli
from trainer import colour_dataset

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="libtpu is for x86-64")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return colour_dataset(tmp_path_factory.mktemp("data"), train=2)


@pytest.fixture
def compile_for(dataset, tmp_path):
    def run(accelerator, *flags, status=0):
        command = [PROGRAM, "train", dataset, tmp_path / "out", "--json", "--model=small", *flags]
        variables = {"PYTHONPATH": str(ROOT / "build/libtpu"), "TPU_LOG_DIR": str(tmp_path)}
        ended = subprocess.run(
            ["unshare", "--map-root-user", "--net", *command, "--compile-for", accelerator],
            env=os.environ | variables,
            stdout=subprocess.PIPE,
        )
        assert ended.returncode == status
        assert not (tmp_path / "out").exists()
        return json.loads(ended.stdout)

    return run


@pytest.mark.parametrize(
    ("accelerator", "devices"), [("tpu-v3:32", 32), ("tpu-v5e:16", 16), ("tpu-v6e:16", 16)]
)
def test_both_steps_compile(compile_for, accelerator, devices):
    result = compile_for(accelerator, "--mixup=0.2", "--cutmix=1")
    assert (result["fits"], result["batch_size"]) == (True, 32 * devices)
    weights = 4 * 240_000
    assert weights < result["steps"]["evaluation"] < result["steps"]["training"]
    assert 3 * weights < result["bytes_per_device"] < result["device_bytes"]


def test_a_batch_that_cannot_fit_is_reported(compile_for):
    result = compile_for("tpu-v5e:4", "--size=1024", "--batch-size=8192", status=1)
    assert not result["fits"]
    assert result["bytes_per_device"] > result["device_bytes"]


def test_only_tpus_are_compiled_for(dataset, tmp_path):
    assert "takes a TPU" in cli("train", dataset, tmp_path, "--compile-for=v100", status=2).stderr
