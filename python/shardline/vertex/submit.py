"""`shardline submit`."""

import json
from typing import Any

import shardline
from shardline.job import Result
from shardline.vertex.launch.launcher import Launcher, connect, show_plan

__all__ = ["connect", "dry_run", "run", "show_plan"]


def run(description: dict[str, Any]) -> Result:
    if description["cloud"]["dry_run"]:
        result = dry_run(description)
        return Result(result, json.dumps(result["job"], indent=2) + "\n")

    launcher, existing = Launcher(description), None
    request = launcher.request
    with launcher.problems.deferring_refusal():
        existing = launcher.submission.existing()
    if not existing:
        launcher.check([request.dataset], len(shardline.open(request.dataset).classes))
    return launcher.submission.finish(existing, request.output)


def dry_run(description: dict[str, Any]) -> dict[str, Any]:
    launcher = Launcher(description)
    launcher.check([launcher.request.dataset], classes=2)
    return launcher.dry_run()
