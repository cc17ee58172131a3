"""What can be found wrong before a machine is paid for."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from shardline._console import say
from shardline.errors import ShardlineError, UsageError
from shardline.training.defaults import SETTLED
from shardline.training.folders import Folder, open_folder
from shardline.training.options import option_changes
from shardline.vertex.jobs import read_text
from shardline.vertex.request import Request
from shardline.vertex.staging import Staging

_BUILD_MODEL = """
import json, sys
from shardline.training.startup import load
model, size, classes, backend = sys.argv[1:]
load(backend)
from shardline.training import assembly, card, models
own = card.Card(model, False, json.loads(size), "center", ["c"] * int(classes), False)
assembly.checked(own, lambda: models.build(own, seed=0))
"""


def check_model(request: Request, staging: Staging, classes: int = 2) -> None:
    """Builds the model once, in a process that sees only the files that the job will have."""
    if request.has_built_in_model:
        return
    if Path(request.model, "config.json").is_file():
        raise UsageError(f"Vertex AI cannot reach {request.model}. Give the preset's hf:// address")
    cloud = request.cloud
    if request.has_own_model and not cloud.package:
        return  # It comes with the image or the requirements.
    builder = "keras_hub" if request.has_preset else "tensorflow"
    if not request.has_own_model and (cloud.dry_run or not importlib.util.find_spec(builder)):
        return
    say(f"Building {request.model} once, here")
    arguments = [request.model, json.dumps(request.train["options"]["size"]), str(classes)]
    arguments.append("jax" if request.on_jax and request.has_own_model else "tensorflow")
    with tempfile.TemporaryDirectory() as code:
        staging.unpack_code(Path(code))
        built = subprocess.run(
            [sys.executable, "-c", _BUILD_MODEL, *arguments],
            cwd=code,
            env=os.environ | {"PYTHONPATH": code, "JAX_PLATFORMS": "cpu"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    if built.returncode:
        cause = built.stderr.strip().rpartition("\n")[2].removeprefix("shardline.errors.")
        raise UsageError(f"{request.model} cannot be built, so nothing was started: {cause}")


def check_buckets(region: str, output: str, inputs: list[str]) -> None:
    if (location := _location_of(output)) not in (None, region):
        raise ShardlineError(
            f"{output} is in {location}, but Vertex AI needs its output in a regional bucket where "
            f"the job runs, {region}. Use such a bucket, or another --region"
        )
    for path in inputs:
        if (location := _location_of(path)) not in (None, region):
            say(f"warning: {path} is in {location}. Reading it from {region} is slower, and billed")
    folder = open_folder(output)
    folder.write_text(".shardline-probe", "")
    folder.delete(".shardline-probe")


def check_resumable(request: Request, output: Folder) -> None:
    """The trainer would refuse other options too, but only once its machines have started."""
    if request.restart or not (output / "checkpoints").names():
        return
    try:
        earlier = dict(json.loads(read_text(output, "options.json") or "{}"))
    except (TypeError, ValueError):
        return
    # options.json holds the values that were used, whatever was left open.
    now = request.train["options"]
    settled = {name: earlier[name] for name in SETTLED if name in earlier and now.get(name) is None}
    if now["weights"] == "auto" and earlier.get("weights") in ("none", "pretrained"):
        settled["weights"] = earlier["weights"]
    if earlier and (changes := option_changes(earlier, now | settled)):
        raise ShardlineError(
            f"{output} holds a run with other options ({'; '.join(changes)}). Use the same ones, "
            "choose another OUTPUT, or add --restart to discard its checkpoints"
        )


def _location_of(path: str) -> str | None:
    """Nothing if we may not ask: the roles for objects do not cover their bucket."""
    import google.cloud.storage
    from google.api_core import exceptions

    from shardline.vertex.connection import explained

    name = path.removeprefix("gs://").partition("/")[0]
    with explained(f"open the bucket gs://{name}"):
        try:
            location = google.cloud.storage.Client(project=None).get_bucket(name).location
        except (exceptions.Forbidden, exceptions.BadRequest):  # The latter if the requester pays.
            return None
    return str(location).lower() if location else None
