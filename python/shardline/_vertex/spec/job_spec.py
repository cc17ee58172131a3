"""--job-spec: a user's additions to the CustomJob."""

import json
from pathlib import Path
from typing import Any

from shardline._base.errors import UsageError, first_line, missing_package
from shardline._base.escapes import unescape

_LARGEST = 10**6
# The plan's cost and the checks rest on these, so they come from flags even where none is given.
_FLAGS = {
    "jobSpec.scheduling.timeout": "--time-limit",
    "jobSpec.serviceAccount": "--service-account",
}
_POOLS = "jobSpec.workerPoolSpecs"
_VARIABLES = f"{_POOLS}[].containerSpec.env"
_DISK_SIZE = f"{_POOLS}[].diskSpec.bootDiskSizeGb"  # Ours is only a default.


def read(file: str) -> dict[str, Any]:
    """A CustomJob in the API's spelling. The file may hold only its spec, as gcloud's does."""
    try:
        import yaml
        from google.cloud.aiplatform_v1 import CustomJob
        from google.protobuf import json_format
    except ImportError as error:
        raise missing_package(error, "vertex") from error
    path = Path(unescape(file))
    try:
        with path.open("rb") as stream:
            raw = stream.read(_LARGEST + 1)
        if len(raw) > _LARGEST:
            raise ValueError("it has over 1 MB")
        given = json.loads(raw) if path.suffix.lower() == ".json" else yaml.safe_load(raw)
        if not isinstance(given, dict):
            raise ValueError("it holds no fields")
        message = CustomJob.pb()()
        outer = {name for f in message.DESCRIPTOR.fields for name in (f.name, f.json_name)}
        json_format.ParseDict({k: v for k, v in given.items() if k in outer}, message)
        if inner := {k: v for k, v in given.items() if k not in outer}:
            json_format.ParseDict(inner, message.job_spec)
    except (OSError, TypeError, ValueError, yaml.YAMLError, json_format.ParseError) as error:
        raise UsageError(
            f"cannot use --job-spec {path}: {first_line(error)}. It takes a CustomJob's fields, "
            "as YAML or in a .json file"
        ) from error
    return dict(json_format.MessageToDict(message))


def merge(ours: Any, theirs: Any, field: str = "") -> Any:
    """It may add, but never change. A single worker pool stands for each."""
    if field in _FLAGS:
        raise UsageError(f"--job-spec may not set {field}. Use {_FLAGS[field]}")
    if isinstance(theirs, dict):
        ours = ours or {}
        return ours | {
            name: merge(ours.get(name), value, f"{field}.{name}".lstrip("."))
            for name, value in theirs.items()
        }
    if field == _POOLS:
        pools = theirs * len(ours) if len(theirs) == 1 else theirs
        if len(pools) == len(ours):
            return [
                merge(mine, given, f"{field}[]") for mine, given in zip(ours, pools, strict=True)
            ]
    elif field == _VARIABLES:
        return list({variable.get("name"): variable for variable in (*ours, *theirs)}.values())
    elif ours is None or field == _DISK_SIZE or str(ours) == str(theirs):  # An int64 is text.
        return theirs
    raise UsageError(
        f"--job-spec would change the job's {field}, which follows from the flags. Leave it out"
    )
