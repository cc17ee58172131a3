"""Vertex AI's job service, through the official SDK."""

import contextlib
import json
import math
import re
import time
from dataclasses import dataclass
from typing import Any

from google.cloud.aiplatform_v1 import CustomJob, JobServiceClient

from shardline._base.console import say
from shardline._base.errors import ShardlineError
from shardline._base.waiting import waiting
from shardline._cloud import digest
from shardline._cloud.connection import (
    LONGEST_OUTAGE,
    TIMEOUT,
    UNCERTAIN,
    connect,
    explained,
    polls,
    reading,
    words_of,
)
from shardline._run_folder import RunFolder
from shardline._vertex.spec.custom_job import OUTPUT_LABEL

JOB_NAME = re.compile(r"projects/([\w.:-]+)/locations/([a-z0-9-]+)/customJobs/[\w-]+", re.ASCII)
_ENDED = ("succeeded", "failed", "cancelled", "expired", "partially_succeeded")
_PAUSES_AFTER_LOST_REPLY = (0, 1, 2, 4, 8)
USUAL_WAIT = 600  # Seconds, for machines.


@dataclass(frozen=True)
class VertexJob:
    name: str  # projects/P/locations/R/customJobs/ID
    state: str  # Such as queued, running or succeeded.
    error: str
    output: str
    labels: dict[str, str]

    @property
    def id(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def ended(self) -> bool:
        return self.state in _ENDED

    @property
    def succeeded(self) -> bool:
        return self.state == "succeeded"

    @property
    def is_waiting(self) -> bool:
        return self.state in ("queued", "pending")

    @property
    def why_waiting(self) -> str:
        return (
            "A job that stays queued is usually short of quota, which other jobs are using. Or "
            "the region is short of these machines. Waiting costs nothing. See https://console."
            f"cloud.google.com/iam-admin/quotas?project={self.name.split('/')[1]}"
        )

    @property
    def console(self) -> str:
        _, project, _, region, *_ = self.name.split("/")
        return (
            f"https://console.cloud.google.com/vertex-ai/locations/{region}/training/{self.id}"
            f"?project={project}"
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "state": self.state,
            "console": self.console,
            "output": self.output,
        }

    def failure(self) -> str:
        """For a job that ended without succeeding."""
        cause = None
        if self.output and self.state == "failed":
            with contextlib.suppress(ShardlineError):
                cause = RunFolder(self.output).read_text("failure")
        verb = "failed" if self.state == "failed" else f"was {self.state}"
        sentences = [
            f"the Vertex AI job {self.id} {verb}" + (f": {self.error}" if self.error else ""),
            f"The trainer said: {cause}" if cause else "",
            "Any checkpoints are kept, and submitting again resumes from them",
            f"Logs: {self.console}",
        ]
        return ". ".join(sentence.strip().rstrip(".") for sentence in sentences if sentence)


class VertexJobs:
    def __init__(self, project: str, region: str) -> None:
        self._parent = f"projects/{project}/locations/{region}"
        self._client = connect(JobServiceClient, f"{region}-aiplatform.googleapis.com")

    @classmethod
    def of(cls, name: str) -> "VertexJobs":
        """The one that has the job of this full name."""
        _, project, _, region, *_ = name.split("/")
        return cls(project, region)

    def jobs_writing_to(self, output: str) -> list[VertexJob]:
        """Newest first."""
        label = digest(output)
        request = {"parent": self._parent, "filter": f'labels.{OUTPUT_LABEL}="{label}"'}
        with explained(f"list the Vertex AI jobs of {self._parent}"):
            found = list(self._client.list_custom_jobs(request, **reading()))
        found.sort(key=lambda job: CustomJob.pb(job).create_time.ToNanoseconds(), reverse=True)
        return [_job(job) for job in found if job.labels.get(OUTPUT_LABEL) == label]

    def get(self, name: str, patience: float = 30) -> VertexJob:
        with explained(f"read the Vertex AI job {name}"):
            return _job(self._client.get_custom_job(name=name, **reading(patience)))

    def create(self, custom_job: dict[str, Any]) -> VertexJob:
        """Asks once. The API has no request id, so asking again could start a second job."""
        message = CustomJob.from_json(json.dumps(custom_job))
        request = {"parent": self._parent, "custom_job": message}
        output = message.job_spec.base_output_directory.output_uri_prefix
        earlier = {job.name for job in self.jobs_writing_to(output)}
        with explained(f"start a Vertex AI job in {self._parent}"):
            try:
                return _job(self._client.create_custom_job(request, retry=None, timeout=TIMEOUT))
            except UNCERTAIN as error:
                cause = words_of(error)
        say("Vertex AI's reply was lost. Looking for the job")
        for pause in _PAUSES_AFTER_LOST_REPLY:
            time.sleep(pause)
            if new := [job for job in self.jobs_writing_to(output) if job.name not in earlier]:
                return new[0]
        raise ShardlineError(
            f"Vertex AI did not confirm the job ({cause}), and does not list it. "
            "Run the same command again: it looks for the job before starting one"
        )

    def cancel(self, job: VertexJob) -> VertexJob:
        with explained(f"cancel the Vertex AI job {job.name}"):
            self._client.cancel_custom_job(name=job.name, **reading())
        return self.get(job.name)

    def follow(self, job: VertexJob) -> VertexJob:
        """Prints each change of state, and the trainer's progress, until the job has ended."""
        say("Ctrl-C stops following, and leaves the job running")
        shown, ticks, explain_at = None, polls(), time.monotonic() + USUAL_WAIT

        def progress() -> str:
            is_relayed = job.state == "running" and job.output
            return (
                is_relayed and RunFolder(job.output, outage=0).read_text("progress")
            ) or job.state

        with waiting("Waiting for Vertex AI", progress):
            while not job.ended:
                if job.state != shown:
                    say(f"{time.strftime('%H:%M:%S')} {job.state}")
                    shown = job.state
                if job.is_waiting and time.monotonic() > explain_at:
                    say(job.why_waiting)
                    explain_at = math.inf
                next(ticks)
                job = self.get(job.name, LONGEST_OUTAGE)
        return job


def _job(job: Any) -> VertexJob:
    state = getattr(job.state, "name", str(job.state))  # A number, if the SDK does not know it.
    return VertexJob(
        name=job.name,
        state=state.removeprefix("JOB_STATE_").lower(),
        error=job.error.message,
        output=job.job_spec.base_output_directory.output_uri_prefix,
        labels=dict(job.labels),
    )
