"""`shardline submit`."""

import json
from typing import TYPE_CHECKING, Any

import shardline
from shardline._console import say
from shardline.errors import missing_package
from shardline.job import Result
from shardline.vertex import checks
from shardline.vertex.custom_job import custom_job
from shardline.vertex.request import Request
from shardline.vertex.staging import Staging

if TYPE_CHECKING:
    from shardline.vertex.submission import Submission


def run(description: dict[str, Any]) -> Result:
    request = Request.from_description(description)
    if request.cloud.dry_run:
        result = dry_run(description)
        show_plan(description)
        return Result(result, json.dumps(result["job"], indent=2) + "\n")

    submission = connect(request)
    existing = submission.existing()
    if not existing:
        submission.check([request.dataset], len(shardline.open(request.dataset).classes), [])
        show_plan(description)
    return submission.finish(existing, request.output)


def connect(request: Request) -> "Submission":
    """Loads the SDK, which a dry run does without."""
    try:
        from shardline.vertex.submission import Submission
    except ImportError as error:
        raise missing_package(error, "vertex") from error
    return Submission(request)


def show_plan(description: dict[str, Any]) -> None:
    for line in description["plan"].splitlines():
        say(line)


def dry_run(description: dict[str, Any]) -> dict[str, Any]:
    request = Request.from_description(description)
    staging = Staging(request)
    job = custom_job(request, staging.folder)
    checks.check_model(request, staging)
    say("Dry run: nothing was written or started")
    return {
        "dry_run": True,
        "parent": f"projects/{request.cloud.project}/locations/{request.cloud.region}",
        "machine": description["machine"],
        "estimate": description["estimate"],
        "job": job,
    }
