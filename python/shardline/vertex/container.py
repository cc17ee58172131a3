"""The image that a replica starts from, and the command that it runs."""

import json
import sys
from pathlib import Path
from typing import Any

from shardline.errors import UsageError
from shardline.vertex.request import Request

# The wheel fits this Python alone, and Debian 13 loads one built on any system that we support.
BASE_IMAGE = f"python:3.{sys.version_info.minor}-slim-trixie"
POD_IMAGE = "us-docker.pkg.dev/vertex-ai/training/tf-tpu-pod-base-cp310:latest"

_HERE = Path(__file__).parent


def pins(*names: str) -> list[str]:
    """The lines of these files in requirements/."""
    texts = [(_HERE / "requirements" / f"{name}.txt").read_text() for name in names]
    return [line for text in texts for line in text.splitlines() if not line.startswith("#")]


def start_up(install: list[str], staging: str | None, run: list[str]) -> list[str]:
    """A command that installs `install` and the files in `staging`, and gives Python `run`."""
    plan = {"pins": install, "staging": staging, "run": run}
    return ["python3", "-c", (_HERE / "bootstrap.py").read_text(), _argument(plan)]


def replica_spec(request: Request, staging: str | None) -> dict[str, Any]:
    """A ContainerSpec. Every replica has the same, and learns its role from TF_CONFIG."""
    machine, image = request.machine, request.cloud.image
    # The launcher acts on --restart. A replica would do so again after each preemption.
    runtime = request.train["runtime"] | {"restart": False}
    description = request.train | {"command": "replica", "json": False, "runtime": runtime}
    run = ["-m", "shardline.job", _argument(description)]
    command = ["python3", *run]
    if staging:
        command = start_up([] if image else _pins_for(request), staging, run)

    environment = {"PYTHONUNBUFFERED": "1"}
    if machine.kind == "gpu" and not image:
        environment["LD_LIBRARY_PATH"] = "/usr/local/nvidia/lib64"  # The host's driver.
    env = [{"name": name, "value": value} for name, value in environment.items()]
    if machine.pod:  # A command would replace the entry point that sets the Pod up.
        return {"imageUri": image or POD_IMAGE, "args": command, "env": env}
    return {
        "imageUri": image or BASE_IMAGE,
        "command": command[:1],
        "args": command[1:],
        "env": env,
    }


def _pins_for(request: Request) -> list[str]:
    if not request.has_preset:
        return pins("common", request.machine.kind)
    if request.machine.kind == "tpu":
        raise UsageError(
            f"{request.model} needs KerasHub, whose installation would replace TensorFlow's TPU "
            "build. Choose a GPU, or give an --image that has both"
        )
    return pins("common", request.machine.kind, "presets")


def _argument(value: Any) -> str:
    """JSON without a $, since the service expands $(NAME) and $$ in arguments."""
    return json.dumps(value).replace("$", "\\u0024")
