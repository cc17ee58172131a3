"""Starts a pipeline on Dataflow, once however often it is asked for."""

from typing import Any

from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions

from shardline._base.escapes import unescape
from shardline.beam.wheel import ship
from shardline.cloud.buckets import bucket_of
from shardline.cloud.dataflow import TEMP_FOLDER, DataflowJob, DataflowJobs
from shardline.cloud.preflight import Preflight
from shardline.cloud.problems import Problems
from shardline.errors import ShardlineError


def places_read_by(pack: dict[str, Any]) -> list[str]:
    keys = ("source", "validation", "test", "root", "exclude", "relabel", "classes", "reuse")
    values = (pack.get(key) or [] for key in keys)
    return [unescape(p) for value in values for p in ([value] if isinstance(value, str) else value)]


class Launch:
    """The job that writes to `folder`. `request` is a job description's "beam"."""

    def __init__(self, options: PipelineOptions, request: dict[str, Any], folder: str) -> None:
        self._options, self._request, self._folder = options, request, folder
        self._cloud = options.view_as(GoogleCloudOptions)
        self._problems = Problems()

    def running(self) -> DataflowJob | None:
        """Also where it was started in another project or region."""
        name = self._cloud.job_name
        with self._problems.deferring_refusal():
            for jobs in (self._jobs(), DataflowJobs.recorded(self._folder, name)):
                if jobs and (job := jobs.active(name)):
                    return job
        return None

    def add_needs(self, preflight: Preflight, reads: list[str]) -> None:
        options = self._options.get_all_options()
        preflight.need_dataflow(options, reads, [self._folder])
        if (wheel := unescape(self._request["wheel"])) != "none":
            with preflight.problems.catching():
                ship(PipelineOptions([], machine_type=options["machine_type"]), wheel or None)

    def check(self, reads: list[str], dry_run: bool = False) -> None:
        if self._request.get("checked"):
            return
        cloud, problems = self._cloud, self._problems
        if preflight := Preflight.reach(cloud.project, cloud.region, problems, dry_run):
            self.add_needs(preflight, reads)
            preflight.finish()
            problems.conclude(self._request.get("skip_checks", False))

    def record(self) -> None:
        """Before the job starts, so that `status` and `cancel` find it whatever happens next."""
        if self._cloud.temp_location.startswith(f"gs://{bucket_of(self._folder)}/{TEMP_FOLDER}"):
            self._jobs().record(self._folder, self._cloud.job_name)

    def _jobs(self) -> DataflowJobs:
        return DataflowJobs(self._cloud.project, self._cloud.region)


def join(job: DataflowJob) -> None:
    """Returns once the job is done."""
    jobs = DataflowJobs(job.project, job.region)
    if (ended := jobs.follow(job)).state != "done":
        raise ShardlineError(jobs.failure(ended))
