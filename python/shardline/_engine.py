"""The native module, which is loaded on first use."""

import functools
import importlib
import json
import os
import sys
from typing import Any, NamedTuple

JOB_VERSION = 2  # Of the job descriptions that the engine writes.


@functools.cache
def native() -> Any:
    # The engine asks a Python for credentials, and the one on PATH may lack google-auth.
    os.environ.setdefault("SHARDLINE_PYTHON", sys.executable)
    return importlib.import_module("shardline._native")


class Outcome(NamedTuple):
    """What a command gives, as in cpp/shardline/commands/command.h."""

    json: dict[str, Any]  # Printed under --json.
    text: str = ""
    failure: str = ""  # There is a result to show, and yet the command has failed.
    job: dict[str, Any] | None = None
    status: int = 0  # 1 if the result itself tells of a failure.


def run_command(name: str, arguments: dict[str, Any], progress: bool = True) -> Outcome:
    return Outcome(**json.loads(native().run_command(name, json.dumps(arguments), bool(progress))))
