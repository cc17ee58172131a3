"""What can be found wrong before a machine is paid for."""

import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from shardline._base.console import say
from shardline._base.errors import ShardlineError, UsageError, install_line
from shardline._base.escapes import unescape
from shardline._base.progress import Progress
from shardline._cloud import roles
from shardline._cloud.problems import Problems
from shardline._cloud.roles import CALLER, Grant, Resource
from shardline._training.checkpoints import as_given
from shardline._training.plan import option_changes
from shardline._vertex.plan import COMPLETE, VertexPlan
from shardline._vertex.spec.custom_job import custom_job
from shardline._vertex.spec.staging import Staging

if TYPE_CHECKING:
    from shardline._cloud.preflight import Preflight


def check_here(
    plan: VertexPlan, staging: Staging, classes: int, problems: Problems, whole: bool
) -> None:
    """What needs no project. Unless `whole`, what is slow or needs the network is left out."""
    with problems.catching():
        custom_job(plan, staging.folder)
    with problems.catching():
        if whole:
            staging.check_wheel()
    with problems.catching():
        if whole or plan.model.kind == "function" or Path(plan.model.name, "config.json").is_file():
            _check_model(plan, staging, classes)


def check_project(plan: VertexPlan, inputs: list[str], preflight: "Preflight") -> None:
    """`inputs` are what this machine reads."""
    vertex, output = plan.vertex, plan.output
    preflight.check_output(output)
    preflight.price_transfer(inputs, plan.json["read_gb"])
    way_out = "Take --accelerator auto"
    if not plan.json["has_quota"]:
        way_out = "It has quota for no other machine either. Train on your own, without --project"
    preflight.check_quota(plan.hardware, plan.json["quota"], way_out)
    registers = ("aiplatform.models.upload",) if vertex.register else ()
    grants = [
        Grant(CALLER, "aiplatform.user", Resource("project", vertex.project), registers),
        *roles.for_storage(CALLER, inputs, [output]),
    ]
    preflight.need(("aiplatform", "storage"), grants + _replicas_grants(plan, preflight))
    with preflight.problems.catching():
        _check_resumable(plan)


def _replicas_grants(plan: VertexPlan, preflight: "Preflight") -> list[Grant]:
    reads = [plan.dataset, unescape(plan.train["options"]["weights"])]
    writes = [plan.output]
    if account := plan.vertex.service_account:
        acting = Grant(CALLER, "iam.serviceAccountUser", Resource("account", account))
        return [acting, *roles.for_storage(account, reads, writes)]
    agent = "service-{}@gcp-sa-aiplatform-cc.iam.gserviceaccount.com"
    if not (account := preflight.default_account(agent, "the replicas' permissions")):
        return []

    def is_foreign(resource: Resource) -> bool:
        """Vertex AI makes that account with its first job. It may use the project's buckets."""
        if resource.kind != "bucket":
            return bool(resource.name != plan.vertex.project)
        owner = preflight.bucket_fact(resource.name, "projectNumber")
        return owner not in (None, preflight.project.number)

    return [
        grant for grant in roles.for_storage(account, reads, writes) if is_foreign(grant.resource)
    ]


def _check_model(plan: VertexPlan, staging: Staging, classes: int) -> None:
    """Builds the model once, in a process that sees only the files that the job will have."""
    if plan.model.kind == "built_in" and not plan.model.is_downloaded:
        return
    if Path(plan.model.name, "config.json").is_file():
        raise UsageError(f"Vertex AI cannot reach {plan.model}. Give the preset's hf:// address")
    if plan.model.kind == "function" and not plan.vertex.package:
        return  # It comes with the image or the requirements.
    builder = {"preset": "keras_hub", "built_in": "huggingface_hub"}.get(plan.model.kind, "keras")
    if plan.model.kind != "function" and not importlib.util.find_spec(builder):
        say(
            f"warning: {plan.model} is not tried here, and the job will have to download it. "
            f"To stage it instead: {install_line('train')}"
        )
        return
    say(f"Building {plan.model} once, here")
    arguments = [
        plan.train["options"]["model"],
        json.dumps(plan.train["options"]["size"]),
        str(classes),
        "jax" if plan.on_jax and plan.model.kind == "function" else "tensorflow",
        "pretrained" if plan.staged_model and plan.starts_pretrained else "",
        staging.model_files.name,
    ]
    with tempfile.TemporaryDirectory() as code, Progress("Building the model"):
        staging.unpack_code(Path(code))
        built = subprocess.run(
            [sys.executable, "-m", "shardline._vertex.launch.trial", *arguments],
            cwd=code,
            env=os.environ | {"PYTHONPATH": code, "JAX_PLATFORMS": "cpu"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    if not built.returncode:
        if plan.staged_model and not Path(staging.model_files.name, COMPLETE).exists():
            say(
                "warning: the weights cannot be fetched here, so the job will have to download them"
            )
        return
    cause = built.stderr.strip().rpartition("\n")[2]
    cause = re.sub(r"^shardline\.[\w.]+: ", "", cause)
    if not plan.vertex.skip_checks:
        if plan.vertex.package and not cause.startswith("cannot use --model"):
            cause += ". Of --package it gets only .py files and those that --package-data names"
        raise UsageError(f"{plan.model} cannot be built: {cause}")
    say(f"warning: {plan.model} cannot be built here: {cause}")


def _check_resumable(plan: VertexPlan) -> None:
    """The trainer would refuse other options too, but only once its machines have started."""
    if plan.restart or not plan.folder.folder("checkpoints").names():
        return
    earlier = plan.folder.read_json("options")
    now = plan.train["options"]
    if earlier and (changes := option_changes(as_given(earlier, now), now, earlier)):
        raise ShardlineError(
            f"{plan.output} holds a run with other options ({'; '.join(changes)}). Use the same "
            "ones, choose another OUTPUT, or add --restart to discard its checkpoints"
        )
