"""`shardline status` and `shardline cancel`."""

import re
from typing import Any

from shardline._console import printable
from shardline._json import unescape
from shardline.errors import ShardlineError, UsageError
from shardline.job import Result
from shardline.training.folders import open_folder
from shardline.vertex.jobs import JOB_FILE, read_text
from shardline.vertex.service import JobService

_JOB_NAME = re.compile(r"projects/([\w.:-]+)/locations/([a-z0-9-]+)/customJobs/[\w-]+", re.ASCII)


def run(description: dict[str, Any]) -> Result:
    name = _name_of(unescape(description["job"]))
    if not (parts := _JOB_NAME.fullmatch(name)):
        raise UsageError(
            f"{printable(name)} names no job. Give its gs:// OUTPUT, its full name, or its number "
            "with --project and --region"
        )
    service = JobService(parts[1], parts[2])
    job = service.get(name)
    cancelling = description["command"] == "cancel"
    if cancelling and not job.ended:
        job = service.cancel(job)
    if description["wait"] and not job.ended:
        job = service.follow(job)

    text = f"{job.name}: {job.state}\nOutput: {printable(job.output)}\nConsole: {job.console}\n"
    if cancelling or not job.ended or job.state == "succeeded":
        return Result(job.to_json(), text)
    failure = job.failure()
    return Result(job.to_json() | {"error": failure}, f"{text}Error: {printable(failure)}\n", 1)


def _name_of(job: str) -> str:
    if not job.startswith("gs://"):
        return job
    if name := read_text(open_folder(job), JOB_FILE):
        return name.strip()
    raise ShardlineError(
        f"no training job is recorded in {job}. Give the OUTPUT of a submit, or of a run that has "
        "finished packing"
    )
