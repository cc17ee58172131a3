"""The image that a replica starts from, and the command that it runs."""

import base64
import json
import sys
from pathlib import Path
from typing import Any

from shardline._base.errors import UsageError
from shardline._cloud import buckets
from shardline._engine import JOB_VERSION
from shardline._model.dinov2.weights import BACKBONES
from shardline._vertex.plan import VertexOptions, VertexPlan

# A job runs the Python that launched it, since Shardline's wheel fits no other.
PYTHON_MINOR = sys.version_info.minor
# The minor versions of Python that these files in requirements/ have wheels for.
PYTHONS = {"tpu": range(10, 13), "jax": range(11, 14)}
# Debian 13 loads a wheel built on any system that we support.
BASE_IMAGE = f"python:3.{PYTHON_MINOR}-slim-trixie"

_PJRT = {
    "NEXT_PLUGGABLE_DEVICE_USE_C_API": "true",
    "TF_PLUGGABLE_DEVICE_LIBRARY_PATH": "/lib/libtpu.so",
}

_WITH_RDMA = (
    "if [ -f /usr/local/gib/scripts/set_nccl_env.sh ]; then "
    "source /usr/local/gib/scripts/set_nccl_env.sh; "
    'export LD_LIBRARY_PATH=/usr/local/gib/lib64:$LD_LIBRARY_PATH; fi; exec "$@"'
)

_VERTEX = Path(__file__).parents[1]


def pins(*names: str) -> list[str]:
    """The lines of these files in requirements/."""
    texts = [(_VERTEX / "requirements" / f"{name}.txt").read_text() for name in names]
    return [line for text in texts for line in text.splitlines() if not line.startswith("#")]


def start_up(
    install: list[str], staging: str | None, run: list[str], failure: str = ""
) -> list[str]:
    """A command that installs `install` and the files in `staging`, and gives Python `run`.

    If it cannot, it writes why to the gs:// path `failure`.
    """
    steps = {"pins": install, "staging": staging, "run": run, "failure": failure}
    return ["python3", "-c", (_VERTEX / "bootstrap.py").read_text(), _argument(steps)]


def variables(vertex: VertexOptions) -> dict[str, str]:
    index = vertex.pip_index_url
    return buckets.settings() | ({"PIP_INDEX_URL": index} if index else {})


def replica_spec(plan: VertexPlan, staging: str | None) -> dict[str, Any]:
    """A ContainerSpec. Every replica has the same, and learns its role from TF_CONFIG."""
    machine, image = plan.machine, plan.vertex.image
    # The launcher acts on --restart. A replica would do so again after each preemption.
    runtime = plan.train["runtime"] | {"restart": False}
    description = {
        "version": JOB_VERSION,
        "command": "replica",
        "plan": plan.train | {"runtime": runtime},
        "stall_limit": plan.vertex.stall_limit,
        "staged_model": plan.staged_model,
    }
    run = ["-m", "shardline.job", _argument(description)]
    command = ["python3", *run]
    if staging or plan.needs_servers:
        install = [] if image else _pins_for(plan)
        command = start_up(install, staging, run, plan.folder.path("failure"))
    if machine.workers > 1 and machine.machine_type.startswith("a3-ultragpu"):
        command = ["bash", "-c", _WITH_RDMA, "bash", *command]

    environment = {"PYTHONUNBUFFERED": "1"} | variables(plan.vertex)
    if machine.kind == "gpu" and not image:
        environment["LD_LIBRARY_PATH"] = "/usr/local/nvidia/lib64"  # The host's driver.
    if plan.needs_servers and not machine.accelerator_type:
        environment |= _PJRT  # From v5e on.
    env = [{"name": name, "value": value} for name, value in environment.items()]
    if plan.needs_servers:
        # A command would replace the entry point that starts them. That may split its arguments.
        steps = base64.b64encode(command[-1].encode()).decode()
        args = ["python3", "-m", "shardline._vertex.bootstrap", steps]
        return {"imageUri": image, "args": args, "env": env}
    return {
        "imageUri": image or BASE_IMAGE,
        "command": command[:1],
        "args": command[1:],
        "env": env,
    }


def _pins_for(plan: VertexPlan) -> list[str]:
    kind, presets = plan.machine.kind, ["presets"] if plan.model.kind == "preset" else []
    extras = presets + ["dinov2"] * (plan.model.name in BACKBONES)
    if plan.on_jax:
        _check_python("jax", "JAX")
        return pins("common", "cpu", "jax", *([] if kind == "cpu" else [f"jax-{kind}"]), *extras)
    if kind == "tpu":
        if presets:
            raise UsageError(
                f"{plan.model} needs KerasHub, whose installation would replace TensorFlow's "
                "TPU build. Add --backend jax, choose a GPU, or give an --image that has both"
            )
        _check_python("tpu", "TensorFlow's TPU build")
    return pins("common", kind, *extras)


def _check_python(file: str, what: str) -> None:
    minors = PYTHONS[file]
    if PYTHON_MINOR not in minors:
        raise UsageError(
            f"the job would run this Python, 3.{PYTHON_MINOR}, but {what} needs "
            f"3.{minors[0]} to 3.{minors[-1]}. Launch it from one of those, or give an --image"
        )


def _argument(value: Any) -> str:
    """JSON without a $, since the service expands $(NAME) and $$ in arguments."""
    return json.dumps(value).replace("$", "\\u0024")
