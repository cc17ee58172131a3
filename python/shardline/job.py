"""Runs a job description: `python -m shardline.job DESCRIPTION`, as JSON text or a file's path.

The engine writes descriptions, for the program and for the Python API alike. The same one runs on
this machine or on a cloud replica.
"""

import contextlib
import gc
import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from shardline._base.console import clear_progress, say
from shardline._base.errors import ShardlineError, UsageError, missing_package, unwritable_result
from shardline._engine import JOB_VERSION, Outcome


class _Command(NamedTuple):
    module: str  # Has `run(description) -> Outcome`.
    extra: str  # Installs what the module imports.


_COMMANDS = {
    "pack": _Command("shardline._dataflow.launch", "beam"),
    "train": _Command("shardline._jobs.train", "train"),
    "evaluate": _Command("shardline._serving.evaluation.evaluate", "train"),
    "compare": _Command("shardline._serving.evaluation.comparison", "train"),
    "embed": _Command("shardline._jobs.embed", "train"),
    "audit": _Command("shardline._jobs.audit", "train"),
    "predict": _Command("shardline._serving.prediction.predict", "train"),
    "export": _Command("shardline._serving.conversion.export", "train"),
    "submit": _Command("shardline._vertex.submit", "vertex"),
    "status": _Command("shardline._vertex.status", "vertex"),
    "cancel": _Command("shardline._vertex.status", "vertex"),
    "run": _Command("shardline._vertex.flow", "vertex"),
    "pipeline": _Command("shardline._vertex.pipeline", "vertex"),
    "replica": _Command("shardline._vertex.replica", "train"),
}


def run(description: dict[str, Any]) -> Outcome:
    if description.get("version") != JOB_VERSION:
        raise UsageError(
            f"the job description has version {description.get('version')}, but this Shardline "
            f"runs version {JOB_VERSION}. Install the same release on both sides"
        )
    name = description.get("command")
    if name not in _COMMANDS:
        raise UsageError(f"the job description names an unknown command: {name}")
    command = _COMMANDS[name]
    try:
        module = importlib.import_module(command.module)
    except ImportError as error:
        raise missing_package(error, command.extra) from error
    try:
        result: Outcome = module.run(description)
    finally:
        clear_progress()
    return result


def _read_description(arguments: list[str]) -> dict[str, Any]:
    if len(arguments) != 1:
        raise UsageError("usage: python -m shardline.job DESCRIPTION")
    text = arguments[0]
    try:
        return dict(json.loads(text if text.lstrip().startswith("{") else Path(text).read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise UsageError(f"cannot read the job description: {error}") from error


def main(arguments: list[str]) -> int:
    try:
        return _run_and_report(arguments)
    finally:
        _drop_unwritable_output()


def _run_and_report(arguments: list[str]) -> int:
    description: dict[str, Any] = {}
    try:
        description = _read_description(arguments)
        # Libraries print progress on stdout, which is for the result alone.
        with contextlib.redirect_stdout(sys.stderr):
            result = run(description | {"standalone": True})
        _print(json.dumps(result.json, indent=2) + "\n" if description.get("json") else result.text)
    except ShardlineError as error:
        with contextlib.suppress(OSError):
            print(f"error: {error.for_terminal()}", file=sys.stderr)
        if description.get("json"):
            with contextlib.suppress(ShardlineError):
                _print(json.dumps(error.to_json(), indent=2) + "\n")
        return error.exit_status
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from what is finished.", file=sys.stderr)
        return 130
    if result.failure:
        say(f"error: {result.failure}")
    return 1 if result.failure else result.status


def _print(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except OSError as error:
        raise unwritable_result(error) from error


def _drop_unwritable_output() -> None:
    """Python flushes once more as it exits, and would turn a failure there into status 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


if __name__ == "__main__":
    # Importing and tracing make millions of objects that last, and the collector would go through
    # them again and again.
    gc.set_threshold(200_000, 30)
    os.environ["PYTHONSAFEPATH"] = "1"  # Beam starts its workers with `python -m`.
    try:
        sys.exit(main(sys.argv[1:]))
    finally:
        gc.freeze()
