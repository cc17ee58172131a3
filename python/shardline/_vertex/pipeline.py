"""`shardline run --emit-pipeline`: the flow as a Kubeflow pipeline, for Vertex AI Pipelines."""

import json
import re
from typing import Any

from shardline._base.console import printable
from shardline._base.errors import UsageError
from shardline._base.escapes import unescape
from shardline._engine import Outcome
from shardline._model.dinov2.weights import BACKBONES
from shardline._run_folder import RunFolder
from shardline._storage.folders import open_file
from shardline._vertex.plan import Model, VertexOptions
from shardline._vertex.spec.container import BASE_IMAGE, pins, start_up, variables
from shardline._vertex.spec.staging import CODE, JOB_SPEC, REQUIREMENTS, Staging

_NAME = "shardline-run"
_PASSWORD = re.compile(r"://[^/\s\"]+@")
_STAGES = {"pack": [], "train": ["pack"]}  # Each with those that it follows.


def run(description: dict[str, Any]) -> Outcome:
    vertex, image = VertexOptions(**description["vertex"]), description["image"]
    output = RunFolder(unescape(description["output"]))
    staging = Staging(vertex, model := Model(description["model"]), output, image)
    arguments = [unescape(argument) for argument in description["arguments"]]
    definition = _definition(vertex, model, output, staging.folder, arguments, image)
    content = json.dumps(definition, indent=2) + "\n"  # It is YAML too.
    if _PASSWORD.search(content):
        raise UsageError(
            "an address in this command holds a password or a token, which everyone who reads the "
            "pipeline would see. Install your packages in images, and give those as --image and "
            "--pipeline-image"
        )
    path = unescape(description["file"])
    folder, name = open_file(path)
    folder.require_ours(name, f'"name": "{_NAME}"'.encode())
    folder.write_text(name, content)
    text = f"Wrote {printable(path)}. No job was started.\n"
    if vertex.dry_run:
        text += "Its steps install a wheel, which a dry run does not stage.\n"
    else:
        staging.upload()
        if staging.folder:
            text += f"Its steps install the files in {staging.folder}, so keep those.\n"
    return Outcome({"pipeline": description["file"], "staging": staging.folder}, text)


def _definition(
    vertex: VertexOptions,
    model: Model,
    output: RunFolder,
    staging: str | None,
    arguments: list[str],
    image: str,
) -> dict[str, Any]:
    install, own = pins("pipeline"), []
    # The step builds the model once and stages its weights, as any run does.
    if vertex.package or model.kind in ("preset", "application"):
        install += pins("common", "cpu", *["presets"] * (model.kind == "preset"))
    if model.name in ("", "auto", *BACKBONES):
        install += pins("dinov2")
    if vertex.package:
        own += [f"--package={CODE}", "--package-data=*"]  # It holds only what was chosen.
    if vertex.job_spec:
        own.append(f"--job-spec={JOB_SPEC}")
    if vertex.requirements:
        own.append(f"--requirements={REQUIREMENTS}")

    def executor(stage: str) -> dict[str, Any]:
        run = ["-m", "shardline", "run", "--yes", f"--stage={stage}", *own, *arguments]
        container: dict[str, Any] = {
            "image": image or BASE_IMAGE,
            "command": start_up([] if image else install, staging, run),
        }
        if environment := variables(vertex):
            container["env"] = [{"name": n, "value": v} for n, v in environment.items()]
        return {"container": container}

    tasks = {
        stage: {
            "taskInfo": {"name": stage},
            "componentRef": {"name": f"comp-{stage}"},
            "dependentTasks": earlier,
            # The arguments never change, so a cached step would never see new images.
            "cachingOptions": {"enableCache": False},
        }
        for stage, earlier in _STAGES.items()
    }
    return {
        "schemaVersion": "2.1.0",
        "sdkVersion": "kfp-2.0.0",
        "pipelineInfo": {"name": _NAME},
        "defaultPipelineRoot": output.path("pipeline"),
        "components": {f"comp-{stage}": {"executorLabel": f"exec-{stage}"} for stage in _STAGES},
        "deploymentSpec": {"executors": {f"exec-{stage}": executor(stage) for stage in _STAGES}},
        "root": {"dag": {"tasks": tasks}},
    }
