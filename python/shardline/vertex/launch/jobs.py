"""A job that Vertex AI has accepted, and what OUTPUT records of it."""

import contextlib
import re
from dataclasses import dataclass
from typing import Any

from shardline.cloud.jobs import polls as polls  # The first release had it here.
from shardline.errors import ShardlineError
from shardline.storage.folders import Folder, open_folder
from shardline.vertex.files import FAILURE_FILE as FAILURE_FILE
from shardline.vertex.files import JOB_FILE as JOB_FILE

JOB_NAME = re.compile(r"projects/([\w.:-]+)/locations/([a-z0-9-]+)/customJobs/[\w-]+", re.ASCII)
_ENDED = ("succeeded", "failed", "cancelled", "expired", "partially_succeeded")


@dataclass(frozen=True)
class Job:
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
                cause = read_text(open_folder(self.output), FAILURE_FILE)
        verb = "failed" if self.state == "failed" else f"was {self.state}"
        sentences = [
            f"the Vertex AI job {self.id} {verb}" + (f": {self.error}" if self.error else ""),
            f"The trainer said: {cause}" if cause else "",
            "Any checkpoints are kept, and submitting again resumes from them",
            f"Logs: {self.console}",
        ]
        return ". ".join(sentence.strip().rstrip(".") for sentence in sentences if sentence)


def read_text(folder: Folder, name: str) -> str | None:
    if not folder.has(name):
        return None
    with folder.read(name) as path:
        return path.read_text(encoding="utf-8", errors="replace")
