"""One model's training on Vertex AI, which is paid for once however often it is asked for."""

import contextlib
import shlex
from typing import Any

from shardline._base.console import printable, say
from shardline._base.errors import ShardlineError
from shardline._cloud import digest
from shardline._dataset import Dataset
from shardline._engine import Outcome
from shardline._finishing.result import with_decision
from shardline._jobs.train import check_dataset
from shardline._run_folder import RunFolder
from shardline._serving.evaluation.comparison import as_text
from shardline._training.evaluation.metrics import summary_table
from shardline._vertex.launch.registry import deploy_commands, register
from shardline._vertex.launch.service import JOB_NAME, VertexJob, VertexJobs
from shardline._vertex.plan import VertexPlan
from shardline._vertex.spec.custom_job import WORK_LABEL, custom_job
from shardline._vertex.spec.staging import Staging


class Submission:
    def __init__(self, plan: VertexPlan, staging: Staging) -> None:
        self._plan = plan
        self._staging = staging
        self._service = VertexJobs(plan.vertex.project, plan.vertex.region)
        self._folder = plan.folder

    def existing(self) -> VertexJob | None:
        """The job that is doing this work or has done it. The dataset must be complete."""
        jobs = self._jobs_in(self._plan.output)
        work = self._work()
        for job in jobs:
            if not job.ended and job.labels.get(WORK_LABEL) == work and job.state != "cancelling":
                return job
        _refuse_running(jobs)
        if self._plan.restart or not jobs or jobs[0].labels.get(WORK_LABEL) != work:
            return None
        return jobs[0] if jobs[0].succeeded and self._folder.is_finished else None

    def require_idle(self, output: str) -> None:
        _refuse_running(self._jobs_in(output))

    def probe(self) -> None:
        """Permissions are not all that can stop a write."""
        self._folder.root.write_text(".shardline-probe", "")
        self._folder.root.delete(".shardline-probe")

    def _start(self) -> VertexJob:
        plan = self._plan
        check_dataset(Dataset(plan.dataset), plan.train)
        self._staging.upload_model(plan.staged_model)
        self._staging.upload()
        if job := self.existing():  # Another launcher was quicker.
            return job
        if plan.restart:
            self._restart()
        self._folder.delete("failure", "progress")  # Of an earlier job.
        wanted = custom_job(plan, self._staging.folder)
        job = self._service.create(
            wanted | {"labels": wanted["labels"] | {WORK_LABEL: self._work()}}
        )
        say(f"Started the Vertex AI job {job.id} on {plan.hardware}: {job.console}")
        return self._give_way(job)

    def finish(self, existing: VertexJob | None, series: str) -> Outcome:
        """Starts a job unless one exists, and follows it. `series` names a registered model."""
        vertex = self._plan.vertex
        job = existing or self._start()
        up_to_date = bool(existing and existing.ended)
        if existing and not up_to_date:
            say(f"The Vertex AI job {job.id} is already on it, on its own machines: {job.console}")
        if not up_to_date:
            self._folder.write_text("cloud_job", job.name + "\n")
        if not job.ended and vertex.no_wait:
            hint = f"shardline status {shlex.quote(printable(job.output))} --wait"
            return Outcome(job.to_json(), f"The job {job.name} is {job.state}. Follow it: {hint}\n")
        job = job if job.ended else VertexJobs.of(job.name).follow(job)
        if not job.succeeded:
            raise ShardlineError(job.failure())
        if not self._folder.is_finished:
            raise ShardlineError(
                f"the job {job.id} succeeded, but left no model in {self._folder}. "
                f"See its logs: {job.console}"
            )

        model, metrics = self._folder.path("model"), self._folder.read_json("metrics")
        result: dict[str, Any] = job.to_json() | {
            "model": model,
            "metrics": metrics,
            "up_to_date": up_to_date,
        }
        text = f"Already trained, by the job {job.id}. Nothing is new.\n" if up_to_date else ""
        text += f"{summary_table(metrics)}\nModel: {printable(model)}\n"
        outcome = Outcome(result, text)
        if self._plan.train["in_series"]:
            outcome = with_decision(outcome, self._folder)
            result = outcome.json
            text += f"\n{as_text(result['comparison'])}" if result.get("comparison") else ""
        if vertex.register and not outcome.failure:
            result["registered"] = register(vertex, job, series)
            result["deploy"] = deploy_commands(vertex, result["registered"], series)
            text += f"Registered: {result['registered']}\n"
            text += "To deploy it, on a machine that is billed by the hour:\n"
            text += "".join(f"  {line}\n" for line in result["deploy"])
        return outcome._replace(text=text)

    def _restart(self) -> None:
        """The last model stays in use until the job replaces it."""
        self._folder.supersede()
        checkpoints = self._folder.folder("checkpoints")
        for name in checkpoints.names():
            checkpoints.delete(name)
        self._folder.delete("search")
        # The same command without --restart then plans this run, even before its machines start.
        self._folder.write_json("options", self._plan.train["options"])

    def _jobs_in(self, output: str) -> list[VertexJob]:
        """Newest first, with one that is still running there from another project or region."""
        jobs = self._service.jobs_writing_to(output)
        name = (RunFolder(output).read_text("cloud_job") or "").strip()
        if JOB_NAME.fullmatch(name) and all(job.name != name for job in jobs):
            with contextlib.suppress(ShardlineError):  # It may have been deleted.
                if not (other := VertexJobs.of(name).get(name)).ended:
                    return [other, *jobs]
        return jobs

    def _give_way(self, job: VertexJob) -> VertexJob:
        """Vertex AI accepts duplicates. Of launchers that raced, all but the first withdraw."""
        active = [other for other in self._service.jobs_writing_to(job.output) if not other.ended]
        if not active or active[-1].name == job.name:
            return job
        say(f"The job {active[-1].id} was started just before it. Cancelling {job.id}")
        cancelled = self._service.cancel(job)
        return self.existing() or cancelled

    def _work(self) -> str:
        content = Dataset(self._plan.dataset).fingerprint
        # A search changes the options, but not what was asked for.
        train = self._plan.train
        asked = train["given"] if train["reason"] else train["options"]
        return digest(content, asked, self._staging.fingerprint)


def _refuse_running(jobs: list[VertexJob]) -> None:
    if job := next((job for job in jobs if not job.ended), None):
        raise ShardlineError(
            f"the job {job.id}, with other images, options or code, is still {job.state} in "
            f"{job.output}. Wait for it with `shardline status {job.name} --wait`, or stop it with "
            "`shardline cancel`, and then run this again"
        )
