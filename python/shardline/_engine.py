"""Finds the native module, which a TPU Pod's coordinator may lack."""

import importlib
import importlib.util
import json
import os
import sys
from typing import Any, NamedTuple

from shardline.errors import ShardlineError


def available() -> bool:
    spec = importlib.util.find_spec("shardline._native")
    return spec is not None and spec.has_location  # Its folder of type stubs alone has none.


def native() -> Any:
    if not available():
        raise ShardlineError(
            "this needs Shardline's native module, which is not installed. Install the whole "
            'package, or read datasets with tf_dataset(engine="tf")'
        )
    # The engine asks a Python for credentials, and the one on PATH may lack google-auth.
    os.environ.setdefault("SHARDLINE_PYTHON", sys.executable)
    return importlib.import_module("shardline._native")


class Outcome(NamedTuple):
    """As in cpp/shardline/job/command.h."""

    json: dict[str, Any]
    failure: str = ""
    job: dict[str, Any] | None = None
    text: str = ""


def run_command(name: str, arguments: dict[str, Any], progress: bool = True) -> Outcome:
    return Outcome(**json.loads(native().run_command(name, json.dumps(arguments), bool(progress))))
