"""Finds, follows and cancels the Dataflow job that writes to a folder."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from google.cloud.dataflow_v1beta3 import JobsV1Beta3Client, MessagesV1Beta3Client

from shardline._base.console import say
from shardline._base.errors import ShardlineError, UnavailableError
from shardline._base.waiting import Detail, waiting
from shardline._cloud import digest
from shardline._cloud.buckets import bucket_of
from shardline._cloud.connection import LONGEST_OUTAGE, connect, explained, polls, reading
from shardline._storage.folders import Folder, open_folder

TEMP_FOLDER = ".shardline-temp"
WAITING = "Waiting for Dataflow"

_HOST = "dataflow.googleapis.com"
_ENDED = ("done", "failed", "cancelled", "updated", "drained")


def job_name(folder: str, work: str = "pack") -> str:
    """Dataflow refuses a job while another of its name is active, so no race starts two."""
    return f"shardline-{work}-{digest(folder)}"


def is_cause(message: str) -> bool:
    """Whether one of Dataflow's errors is worth a person's reading."""
    return "Traceback" not in message and message.strip().rstrip(".") != "Workflow failed"


def with_remedy(cause: str) -> str:
    cause = " ".join(cause.split()).rstrip(".")
    if "RESOURCE_POOL_EXHAUSTED" in cause or "QUOTA_EXCEEDED" in cause:
        return f"{cause}. For other machines, add: -- --machine_type=e2-standard-4"
    return cause


@dataclass(frozen=True)
class DataflowJob:
    name: str
    project: str
    region: str
    id: str
    state: str = "pending"

    @property
    def ended(self) -> bool:
        return self.state in _ENDED

    @property
    def succeeded(self) -> bool:
        return self.state == "done"

    @property
    def console(self) -> str:
        return (
            f"https://console.cloud.google.com/dataflow/jobs/{self.region}/{self.id}"
            f"?project={quote(self.project)}"
        )

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"console": self.console}


class DataflowJobs:
    def __init__(self, project: str, region: str) -> None:
        self._place = {"project_id": project, "location": region}
        self._project, self._region = project, region
        self._client = connect(JobsV1Beta3Client, _HOST)

    @classmethod
    def recorded(cls, folder: str, name: str) -> "DataflowJobs | None":
        """Those of the project and region where this job was last started."""
        try:
            place = _records(folder).read_text(name)
        except UnavailableError:
            raise
        except ShardlineError:  # Someone may have a role on their own folder alone.
            return None
        return cls(*place.split()) if place else None

    def record(self, folder: str, name: str) -> None:
        _records(folder).write_text(name, f"{self._project} {self._region}\n")

    def active(self, name: str) -> DataflowJob | None:
        return self._newest(name, filter="ACTIVE")

    def latest(self, name: str) -> DataflowJob | None:
        return self.active(name) or self._newest(name, name=name)

    def follow(self, job: DataflowJob, detail: Detail = str) -> DataflowJob:
        """Prints each change of state until the job has ended."""
        say("Ctrl-C stops following, and leaves the job running")
        shown = None
        with waiting(WAITING, detail):
            for _ in polls():
                if (job := self._get(job)).ended:
                    break
                if job.state != shown:
                    say(f"Dataflow: {job.state}")
                    shown = job.state
        return job

    def cancel(self, job: DataflowJob) -> DataflowJob:
        request = self._place | {
            "job_id": job.id,
            "job": {"requested_state": "JOB_STATE_CANCELLED"},
        }
        with explained(f"cancel the Dataflow job {job.id}"):
            self._client.update_job(request, **reading())
        return self._get(job)

    def failure(self, job: DataflowJob) -> str:
        """For a job that ended without being done."""
        request = self._place | {"job_id": job.id, "minimum_importance": "JOB_MESSAGE_ERROR"}
        with explained(f"read the messages of the Dataflow job {job.id}"):
            errors = connect(MessagesV1Beta3Client, _HOST).list_job_messages(request, **reading())
            cause = next(filter(is_cause, (error.message_text for error in errors)), "")
        verb = "failed" if job.state == "failed" else f"was {job.state}"
        return (
            f"the Dataflow job {job.id} {verb}{f': {with_remedy(cause)}' if cause else ''}. Its "
            f"shards are kept, and the command that started it resumes. Logs: {job.console}"
        )

    def _newest(self, name: str, /, **which: str) -> DataflowJob | None:
        with explained(f"list the Dataflow jobs of {self._project}"):
            jobs = self._client.list_jobs(self._place | which, **reading())
            return next((self._job(job) for job in jobs if job.name == name), None)

    def _get(self, job: DataflowJob) -> DataflowJob:
        with explained(f"read the Dataflow job {job.id}"):
            request = self._place | {"job_id": job.id}
            return self._job(self._client.get_job(request, **reading(LONGEST_OUTAGE)))

    def _job(self, job: Any) -> DataflowJob:
        state = job.current_state.name.removeprefix("JOB_STATE_").lower()
        return DataflowJob(job.name, self._project, self._region, job.id, state)


def _records(folder: str) -> Folder:
    return open_folder(f"gs://{bucket_of(folder)}/{TEMP_FOLDER}/jobs")
