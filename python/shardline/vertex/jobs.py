"""A job that Vertex AI has accepted, and what OUTPUT records of it."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from shardline.errors import ShardlineError
from shardline.training.folders import Folder, open_folder

JOB_FILE = "vertex-job.txt"  # The latest job's full name.
FAILURE_FILE = "failure.txt"  # Why its trainer stopped.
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


def polls() -> Iterator[None]:
    """Endless. Quick at first, when a job is most likely to be refused, then twice a minute."""
    pause = 0.1
    while True:
        yield
        time.sleep(pause)
        pause = min(pause * 1.2, 30)
