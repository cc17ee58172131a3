"""Finds the Dataflow job that is packing a dataset."""

from typing import Any

from google.cloud.dataflow_v1beta3 import JobsV1Beta3Client, ListJobsRequest

from shardline._console import say
from shardline.vertex.connection import connect, explained, reading
from shardline.vertex.jobs import polls
from shardline.vertex.request import Cloud, digest


def job_name(dataset: str) -> str:
    """Dataflow refuses a job while another of its name is active, so no race starts two."""
    return f"shardline-pack-{digest(dataset)}"


class PackingJobs:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self._client = connect(JobsV1Beta3Client, "dataflow.googleapis.com")

    def active(self, dataset: str) -> Any:
        request = ListJobsRequest(
            project_id=self._cloud.project,
            location=self._cloud.region,
            filter=ListJobsRequest.Filter.ACTIVE,
        )
        with explained(f"list the Dataflow jobs of {self._cloud.project}"):
            jobs = self._client.list_jobs(request, **reading())
            return next((job for job in jobs if job.name == job_name(dataset)), None)

    def wait(self, dataset: str) -> str | None:
        """Waits for the job that is packing `dataset`, if there is one, and returns its link."""
        if not (job := self.active(dataset)):
            return None
        console = (
            f"https://console.cloud.google.com/dataflow/jobs/{self._cloud.region}/{job.id}"
            f"?project={self._cloud.project}"
        )
        say(f"Dataflow is already packing {dataset}: {console}")
        for _ in polls():
            if not self.active(dataset):
                break
        return console
