"""What can be found wrong before a machine is paid for."""

import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shardline._base.console import say
from shardline._base.escapes import unescape
from shardline._base.progress import Progress
from shardline.cloud import roles
from shardline.cloud.problems import Problems
from shardline.cloud.roles import CALLER, Grant, Resource
from shardline.errors import ShardlineError, UsageError, install_line
from shardline.storage.folders import Folder, open_folder
from shardline.training.checkpoints import as_given
from shardline.training.plan import option_changes
from shardline.vertex.files import COMPLETE
from shardline.vertex.launch.jobs import read_text
from shardline.vertex.request import Request
from shardline.vertex.spec.custom_job import custom_job
from shardline.vertex.spec.staging import Staging

if TYPE_CHECKING:
    from shardline.cloud.preflight import Preflight


def check_here(
    request: Request, staging: Staging, classes: int, problems: Problems, whole: bool
) -> None:
    """What needs no project. Unless `whole`, what is slow or needs the network is left out."""
    with problems.catching():
        custom_job(request, staging.folder)
    with problems.catching():
        if whole:
            staging.check_wheel()
    with problems.catching():
        if whole or request.has_own_model or Path(request.model, "config.json").is_file():
            check_model(request, staging, classes)


def check_project(
    request: Request, quota: list[dict[str, Any]], inputs: list[str], preflight: "Preflight"
) -> None:
    """`inputs` are what this machine reads."""
    cloud, output = request.cloud, request.output
    preflight.check_regions(output, inputs)
    preflight.check_quota(str(request.machine), quota)
    registers = ("aiplatform.models.upload",) if cloud.register else ()
    grants = [
        Grant(CALLER, "aiplatform.user", Resource("project", cloud.project), registers),
        *roles.for_storage(CALLER, inputs, [output]),
    ]
    preflight.need(("aiplatform", "storage"), grants + _replicas_grants(request, preflight))
    with preflight.problems.catching():
        check_resumable(request, open_folder(output))


def _replicas_grants(request: Request, preflight: "Preflight") -> list[Grant]:
    reads = [request.dataset, unescape(request.train["options"]["weights"])]
    writes = [request.output]
    if account := request.cloud.service_account:
        acting = Grant(CALLER, "iam.serviceAccountUser", Resource("account", account))
        return [acting, *roles.for_storage(account, reads, writes)]
    agent = "service-{}@gcp-sa-aiplatform-cc.iam.gserviceaccount.com"
    if not (account := preflight.default_account(agent, "the replicas' permissions")):
        return []

    def is_foreign(resource: Resource) -> bool:
        """Vertex AI makes that account with its first job. It may use the project's buckets."""
        if resource.kind != "bucket":
            return resource.name != request.cloud.project
        owner = preflight.bucket_fact(resource.name, "projectNumber")
        return owner not in (None, preflight.project.number)

    return [
        grant for grant in roles.for_storage(account, reads, writes) if is_foreign(grant.resource)
    ]


def check_model(request: Request, staging: Staging, classes: int = 2) -> None:
    """Builds the model once, in a process that sees only the files that the job will have."""
    if request.has_built_in_model:
        return
    if Path(request.model, "config.json").is_file():
        raise UsageError(f"Vertex AI cannot reach {request.model}. Give the preset's hf:// address")
    if request.has_own_model and not request.cloud.package:
        return  # It comes with the image or the requirements.
    builder = "keras_hub" if request.has_preset else "tensorflow"
    if not request.has_own_model and not importlib.util.find_spec(builder):
        say(
            f"warning: {request.model} is not tried here, and the job will have to download it. "
            f"To stage it instead: {install_line('train')}"
        )
        return
    say(f"Building {request.model} once, here")
    arguments = [
        request.model,
        json.dumps(request.train["options"]["size"]),
        str(classes),
        "jax" if request.on_jax and request.has_own_model else "tensorflow",
        "pretrained" if request.staged_model and request.starts_pretrained else "",
        staging.model_files.name,
    ]
    with tempfile.TemporaryDirectory() as code, Progress("Building the model"):
        staging.unpack_code(Path(code))
        built = subprocess.run(
            [sys.executable, "-m", "shardline.vertex.launch.trial", *arguments],
            cwd=code,
            env=os.environ | {"PYTHONPATH": code, "JAX_PLATFORMS": "cpu"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    if not built.returncode:
        if request.staged_model and not Path(staging.model_files.name, COMPLETE).exists():
            say(
                "warning: the weights cannot be fetched here, so the job will have to download them"
            )
        return
    cause = built.stderr.strip().rpartition("\n")[2]
    cause = re.sub(r"^shardline\.[\w.]+: ", "", cause)
    if not request.cloud.skip_checks:
        if request.cloud.package and not cause.startswith("cannot use --model"):
            cause += ". Of --package it gets only .py files and those that --package-data names"
        raise UsageError(f"{request.model} cannot be built: {cause}")
    say(f"warning: {request.model} cannot be built here: {cause}")


def check_buckets(region: str, output: str, inputs: list[str]) -> None:
    """The first release's check, by itself."""
    from shardline.cloud.preflight import Preflight
    from shardline.cloud.project import Project

    problems = Problems()
    Preflight(Project("PROJECT", region), problems).check_regions(output, inputs)
    problems.conclude()


def check_resumable(request: Request, output: Folder) -> None:
    """The trainer would refuse other options too, but only once its machines have started."""
    if request.restart or not (output / "checkpoints").names():
        return
    try:
        earlier = dict(json.loads(read_text(output, "options.json") or "{}"))
    except (TypeError, ValueError):
        return
    now = request.train["options"]
    if earlier and (changes := option_changes(as_given(earlier, now), now, earlier)):
        raise ShardlineError(
            f"{output} holds a run with other options ({'; '.join(changes)}). Use the same ones, "
            "choose another OUTPUT, or add --restart to discard its checkpoints"
        )
