"""One model's training on Vertex AI, which is paid for once however often it is asked for."""

import contextlib
import json
import shlex
from typing import Any

import shardline
from shardline._base.console import printable, say
from shardline.cloud.jobs import digest
from shardline.cloud.preflight import Preflight
from shardline.cloud.problems import Problems
from shardline.cloud.project import Project
from shardline.cloud.roles import CALLER, Grant, Resource
from shardline.errors import ShardlineError
from shardline.job import Result
from shardline.jobs.train import check_dataset
from shardline.run_folder import RunFolder
from shardline.storage.folders import open_folder
from shardline.training.evaluation.metrics import summary_table
from shardline.vertex.files import FAILURE_FILE, JOB_FILE, PROGRESS_FILE
from shardline.vertex.launch import checks
from shardline.vertex.launch.jobs import JOB_NAME, Job, read_text
from shardline.vertex.launch.registry import deploy_commands, register
from shardline.vertex.launch.service import JobService
from shardline.vertex.request import Request
from shardline.vertex.spec.custom_job import WORK_LABEL, custom_job
from shardline.vertex.spec.staging import Staging


class Submission:
    def __init__(self, request: Request, staging: Staging | None = None) -> None:
        self._request = request
        self._staging = staging or Staging(request)
        self._service = JobService(request.cloud.project, request.cloud.region)
        self._output = open_folder(request.output)

    def existing(self) -> Job | None:
        """The job that is doing this work or has done it. The dataset must be complete."""
        jobs = self._jobs_in(self._request.output)
        work = self._work()
        for job in jobs:
            if not job.ended and job.labels.get(WORK_LABEL) == work and job.state != "cancelling":
                return job
        _refuse_running(jobs)
        if self._request.restart or not jobs or jobs[0].labels.get(WORK_LABEL) != work:
            return None
        return jobs[0] if jobs[0].succeeded and self._has_model() else None

    def require_idle(self, output: str) -> None:
        _refuse_running(self._jobs_in(output))

    def check(self, inputs: list[str], classes: int, permissions: list[str]) -> None:
        """The first release's checks. `permissions` are further ones that the caller needs."""
        cloud, problems = self._request.cloud, Problems()
        preflight = Preflight(Project(cloud.project, cloud.region), problems)
        checks.check_here(self._request, self._staging, classes, problems, whole=True)
        checks.check_project(self._request, [], inputs, preflight)
        here = Resource("project", cloud.project)
        preflight.need((), [Grant(CALLER, "aiplatform.user", here, tuple(permissions))])
        preflight.finish()
        problems.conclude()

    def probe(self) -> None:
        """Permissions are not all that can stop a write."""
        self._output.write_text(".shardline-probe", "")
        self._output.delete(".shardline-probe")

    def start(self) -> Job:
        request = self._request
        check_dataset(shardline.open(request.dataset), request.train)
        self._staging.upload()
        if job := self.existing():  # Another launcher was quicker.
            return job
        if request.restart:
            RunFolder(request.output).supersede()
            for name in (self._output / "checkpoints").names():
                self._output.delete(f"checkpoints/{name}")
        for name in (FAILURE_FILE, PROGRESS_FILE):  # Of an earlier job.
            self._output.delete(name)
        wanted = custom_job(request, self._staging.folder)
        job = self._service.create(
            wanted | {"labels": wanted["labels"] | {WORK_LABEL: self._work()}}
        )
        say(f"Started the Vertex AI job {job.id} on {request.machine}: {job.console}")
        return self._give_way(job)

    def finish(self, existing: Job | None, series: str) -> Result:
        """Starts a job unless one exists, and follows it. `series` names a registered model."""
        cloud = self._request.cloud
        job = existing or self.start()
        up_to_date = bool(existing and existing.ended)
        if existing and not up_to_date:
            say(f"The Vertex AI job {job.id} is already on it, on its own machines: {job.console}")
        if not up_to_date:
            self._output.write_text(JOB_FILE, job.name + "\n")
        if not job.ended and not cloud.wait:
            hint = f"shardline status {shlex.quote(printable(job.output))} --wait"
            return Result(job.to_json(), f"The job {job.name} is {job.state}. Follow it: {hint}\n")
        job = job if job.ended else JobService.of(job.name).follow(job)
        if not job.succeeded:
            raise ShardlineError(job.failure())

        model = f"{job.output}/model"
        metrics = self._metrics(job)
        result: dict[str, Any] = job.to_json() | {
            "model": model,
            "metrics": metrics,
            "up_to_date": up_to_date,
        }
        text = f"Already trained, by the job {job.id}. Nothing is new.\n" if up_to_date else ""
        text += f"{summary_table(metrics)}\nModel: {printable(model)}\n"
        if cloud.register:
            result["registered"] = register(cloud, job, series)
            result["deploy"] = deploy_commands(cloud, result["registered"], series)
            text += f"Registered: {result['registered']}\n"
            text += "To deploy it, on a machine that is billed by the hour:\n"
            text += "".join(f"  {line}\n" for line in result["deploy"])
        return Result(result, text)

    def _jobs_in(self, output: str) -> list[Job]:
        """Newest first, with one that is still running there from another project or region."""
        jobs = self._service.jobs_writing_to(output)
        name = (read_text(open_folder(output), JOB_FILE) or "").strip()
        if JOB_NAME.fullmatch(name) and all(job.name != name for job in jobs):
            with contextlib.suppress(ShardlineError):  # It may have been deleted.
                if not (other := JobService.of(name).get(name)).ended:
                    return [other, *jobs]
        return jobs

    def _give_way(self, job: Job) -> Job:
        """Vertex AI accepts duplicates. Of launchers that raced, all but the first withdraw."""
        active = [other for other in self._service.jobs_writing_to(job.output) if not other.ended]
        if not active or active[-1].name == job.name:
            return job
        say(f"The job {active[-1].id} was started just before it. Cancelling {job.id}")
        cancelled = self._service.cancel(job)
        return self.existing() or cancelled

    def _work(self) -> str:
        content = shardline.open(self._request.dataset).fingerprint
        return digest(content, self._request.train["options"], self._staging.fingerprint)

    def _has_model(self) -> bool:
        return RunFolder(self._request.output).is_finished

    def _metrics(self, job: Job) -> Any:
        if not self._has_model():
            raise ShardlineError(
                f"the job {job.id} succeeded, but left no model in {self._output}. "
                f"See its logs: {job.console}"
            )
        return json.loads(read_text(self._output, "metrics.json") or "{}")


def _refuse_running(jobs: list[Job]) -> None:
    if job := next((job for job in jobs if not job.ended), None):
        raise ShardlineError(
            f"the job {job.id}, with other images, options or code, is still {job.state} in "
            f"{job.output}. Wait for it with `shardline status {job.name} --wait`, or stop it with "
            "`shardline cancel`, and then run this again"
        )
