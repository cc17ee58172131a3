"""The first release's names for `shardline.cloud.dataflow`."""

from shardline.cloud import dataflow
from shardline.cloud.dataflow import DataflowJob, DataflowJobs
from shardline.vertex.request import Cloud


def job_name(dataset: str) -> str:
    return dataflow.job_name(dataset)


class PackingJobs:
    def __init__(self, cloud: Cloud) -> None:
        self._jobs = DataflowJobs(cloud.project, cloud.region)

    def active(self, dataset: str) -> DataflowJob | None:
        return self._jobs.active(job_name(dataset))

    def wait(self, dataset: str) -> str | None:
        job = self.active(dataset)
        return self._jobs.follow(job).console if job else None
