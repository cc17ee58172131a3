"""The first release's names for `shardline.cloud.dataflow`."""

from shardline.cloud.dataflow import DataflowJob, DataflowJobs, job_name
from shardline.vertex.request import Cloud

__all__ = ["PackingJobs", "job_name"]


class PackingJobs:
    def __init__(self, cloud: Cloud) -> None:
        self._jobs = DataflowJobs(cloud.project, cloud.region)

    def active(self, dataset: str) -> DataflowJob | None:
        return self._jobs.active(job_name(dataset))

    def wait(self, dataset: str) -> str | None:
        job = self.active(dataset)
        return self._jobs.follow(job).console if job else None
