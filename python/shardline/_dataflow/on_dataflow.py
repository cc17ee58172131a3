"""Starts a pipeline on Dataflow, once however often it is asked for."""

from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions

from shardline._base.console import say
from shardline._base.errors import ShardlineError, last_line
from shardline._base.escapes import unescape
from shardline._base.progress import Progress
from shardline._base.waiting import Detail, waiting
from shardline._cloud import consent
from shardline._cloud.buckets import bucket_of
from shardline._cloud.preflight import Preflight
from shardline._cloud.problems import Problems
from shardline._dataflow.options import time_limit_of, vcpus_of
from shardline._dataflow.service import TEMP_FOLDER, WAITING, DataflowJob, DataflowJobs
from shardline.beam._wheel import ship


def places_read_by(pack: dict[str, Any]) -> list[str]:
    """Whichever of pack's options name a place in a bucket, but for the dataset."""
    values = (value for key, value in pack.items() if key != "dataset")
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [unescape(item) for item in items if isinstance(item, str) and item.startswith("gs://")]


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
        if (kind := options["machine_type"] or "").startswith("n2-"):
            preflight.check_workers_quota(kind, vcpus_of(kind))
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

    def submit(self, pipeline: beam.Pipeline) -> Any:
        """Beam's result, or the job of a launcher that was quicker or whose reply was lost."""
        if not self._request.get("yes"):
            say(self._bill())
            consent.ask()
            self._request["yes"] = True  # For the command's other jobs.
        self._record()
        try:
            return submit(pipeline)
        except ShardlineError:
            if running := self.running():
                return running
            raise

    def _bill(self) -> str:
        options = self._options.get_all_options()
        machines, kind = options["max_num_workers"], options["machine_type"] or "any type"
        hours = time_limit_of(self._options) / 3600
        text = f"Dataflow may use {machines} machines of {kind}, and stops after {hours:.3g} hours"
        if not (vcpus := vcpus_of(kind)):
            return text
        most = hours * machines * vcpus * self._request["usd_per_vcpu_hour"]
        return f"{text}. They cost at most ${most:,.2f}"

    def _record(self) -> None:
        """Before the job starts, so that `status` and `cancel` find it whatever happens next."""
        if self._cloud.temp_location.startswith(f"gs://{bucket_of(self._folder)}/{TEMP_FOLDER}"):
            self._jobs().record(self._folder, self._cloud.job_name)

    def _jobs(self) -> DataflowJobs:
        return DataflowJobs(self._cloud.project, self._cloud.region)


def submit(pipeline: beam.Pipeline) -> Any:
    try:
        with Progress("Staging the job's files for Dataflow"):
            return pipeline.run()
    except Exception as error:  # Google's clients share no base class.
        raise ShardlineError(
            f"the Dataflow job was not started: {last_line(error)}. docs/cloud/setup.md lists the "
            "APIs and roles that it needs"
        ) from error


def describe_job(pipeline: beam.Pipeline, result: Any) -> dict[str, Any]:
    cloud = pipeline.options.view_as(GoogleCloudOptions)
    name = pipeline.runner.job.proto.name
    job = {"name": name, "project": cloud.project, "region": cloud.region, "id": None}
    if getattr(result, "has_job", False):
        job |= DataflowJob(name, cloud.project, cloud.region, result.job_id()).to_json()
    return job


def await_result(result: Any, job: dict[str, Any], detail: Detail) -> None:
    """For a job that this process started. It raises what Beam raises."""
    say(f"Dataflow is running {job['name']}: {job['console']}")
    say("Ctrl-C stops waiting, and leaves the job running.")
    with waiting(WAITING, detail):
        result.wait_until_finish()


def join(job: DataflowJob, detail: Detail) -> None:
    """For one that another started. Returns once it is done."""
    jobs = DataflowJobs(job.project, job.region)
    if not (ended := jobs.follow(job, detail)).succeeded:
        raise ShardlineError(jobs.failure(ended))
