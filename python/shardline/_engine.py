"""The native module, which is loaded on first use."""

import functools
import importlib
import json
import os
import sys
from typing import Any, NamedTuple


@functools.cache
def native() -> Any:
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
