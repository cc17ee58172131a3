"""The extras can all be installed into one environment, in versions that work together."""

import subprocess

import pytest

from support import PROGRAM, ROOT

pytestmark = pytest.mark.slow
REPLICA = [ROOT / f"python/shardline/_vertex/requirements/{name}.txt" for name in ("common", "cpu")]


def resolved(python, *arguments):
    command = [PROGRAM.with_name("uv"), "pip", "compile", "--quiet", "--python-version", python]
    command += ["--no-header", "--no-annotate", *arguments]
    pins = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return dict(line.split("==") for line in pins.splitlines())


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13"])
def test_all_extras_resolve_together(python, tmp_path):
    # Not every mirror of the package index has libtpu.
    excluded = tmp_path / "excluded.txt"
    excluded.write_text("libtpu\n")
    pins = resolved(python, ROOT / "pyproject.toml", "--all-extras", "--excludes", excluded)
    assert {"tensorflow", "keras-hub", "apache-beam", "jax", "tf2onnx", "tensorflow-tpu"} <= {*pins}


@pytest.mark.parametrize("arguments", [[ROOT / "pyproject.toml", "--extra=train"], REPLICA])
def test_the_newest_python_gets_a_numpy_that_tensorflow_can_import(arguments):
    major, minor, *_ = resolved("3.13", *arguments)["numpy"].split(".")
    assert (int(major), int(minor)) < (2, 6)
