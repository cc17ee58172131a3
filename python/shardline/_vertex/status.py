"""`shardline status` and `shardline cancel`."""

import contextlib
from typing import Any, Protocol, TypeVar

from shardline._base.console import printable
from shardline._base.errors import ShardlineError, UsageError
from shardline._base.escapes import escape, unescape
from shardline._dataflow.service import DataflowJob, DataflowJobs, job_name
from shardline._engine import Outcome
from shardline._run_folder import RunFolder, name_of
from shardline._vertex.launch.service import JOB_NAME, VertexJob, VertexJobs

_Job = TypeVar("_Job", VertexJob, DataflowJob)


class _Service(Protocol[_Job]):
    def cancel(self, job: _Job) -> _Job: ...

    def follow(self, job: _Job) -> _Job: ...


def run(description: dict[str, Any]) -> Outcome:
    name = unescape(description["job"])
    if name.startswith("gs://"):
        on_dataflow, training = _dataflow_jobs(description), _training_job(name, description)
        running = [(folder, job) for folder, job in on_dataflow if not job.ended]
        if running or (on_dataflow and not training):
            return _of_dataflow(*(running or on_dataflow)[0], description)
        if not training:
            raise ShardlineError(
                f"no job is recorded in {name}. Give the OUTPUT of a submit or a run, or the "
                "DATASET of a pack, and add its --project and --region"
            )
        name = training
    if not JOB_NAME.fullmatch(name):
        raise UsageError(
            f"{printable(name)} names no job. Give its gs:// OUTPUT, its full name, or its number "
            "with --project and --region"
        )
    return _of_training(name, description)


def _of_training(name: str, description: dict[str, Any]) -> Outcome:
    service = VertexJobs.of(name)
    job, has_failed = _act(service, service.get(name), description)
    text = _as_text(job.name, job, job.output)
    if job.is_waiting and description["command"] != "cancel":
        text += f"{job.why_waiting}\n"
    return _result(job.to_json(), text, job.failure() if has_failed else "")


def _of_dataflow(folder: str, job: DataflowJob, description: dict[str, Any]) -> Outcome:
    jobs = DataflowJobs(job.project, job.region)
    job, has_failed = _act(jobs, job, description)
    facts = job.to_json() | {"service": "dataflow", "output": escape(folder)}
    text = _as_text(f"Dataflow job {job.id}", job, folder)
    return _result(facts, text, jobs.failure(job) if has_failed else "")


def _act(service: _Service[_Job], job: _Job, description: dict[str, Any]) -> tuple[_Job, bool]:
    """The job after cancelling or following it, and whether it has failed against our will."""
    cancels = description["command"] == "cancel"
    if cancels and not job.ended:
        job = service.cancel(job)
    if description["wait"] and not job.ended:
        job = service.follow(job)
    return job, job.ended and not job.succeeded and not cancels


def _as_text(title: str, job: VertexJob | DataflowJob, output: str) -> str:
    return f"{title}: {job.state}\nOutput: {printable(output)}\nConsole: {job.console}\n"


def _result(facts: dict[str, Any], text: str, failure: str) -> Outcome:
    if not failure:
        return Outcome(facts, text)
    return Outcome(facts | {"error": failure}, f"{text}Error: {printable(failure)}\n", status=1)


def _training_job(output: str, description: dict[str, Any]) -> str:
    # Its launcher may have been killed before recording it.
    if parent := description.get("parent"):
        jobs = VertexJobs.of(parent).jobs_writing_to(output)
        if job := next((job for job in jobs if not job.ended), jobs[0] if jobs else None):
            return job.name
    return (RunFolder(output).read_text("cloud_job") or "").strip()


def _dataflow_jobs(description: dict[str, Any]) -> list[tuple[str, DataflowJob]]:
    """The latest for each folder that the user may mean."""
    datasets = [unescape(path) for path in description.get("datasets", ())]
    names = {job_name(path): path for path in datasets}
    names |= {job_name(path, "predict"): path for path in datasets[-1:]}
    runs = {path.removesuffix(f"/{name_of('dataset')}") for path in datasets}
    names |= {job_name(path, "embed"): path for path in sorted(runs)}
    found = []
    for name, folder in names.items():
        jobs = DataflowJobs.recorded(folder, name)
        job = jobs.latest(name) if jobs else None
        if not jobs and (parent := description.get("parent")):
            with contextlib.suppress(ShardlineError):  # Someone who only trains may not list these.
                job = DataflowJobs(*parent.split("/")[1::2]).latest(name)
        if job:
            found.append((folder, job))
    return found
