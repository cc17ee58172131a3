"""The extras can all be installed into one environment."""

import subprocess

import pytest

from support import PROGRAM, ROOT


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13"])
def test_all_extras_resolve_together(python, tmp_path):
    # Not every mirror of the package index has libtpu.
    (tmp_path / "excluded.txt").write_text("libtpu\n")
    command = [PROGRAM.with_name("uv"), "pip", "compile", "--quiet", ROOT / "pyproject.toml"]
    command += ["--all-extras", "--python-version", python, "--excludes", tmp_path / "excluded.txt"]
    pins = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for package in ("tensorflow", "keras-hub", "apache-beam", "jax", "tf2onnx", "tensorflow-tpu"):
        assert f"\n{package}==" in pins
