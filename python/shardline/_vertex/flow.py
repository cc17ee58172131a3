"""`shardline run --project`: pack, then train, doing only what is still to be done."""

import sys
from typing import TYPE_CHECKING, Any

from shardline import _engine
from shardline._base.console import printable, say
from shardline._base.errors import ShardlineError, UsageError
from shardline._base.escapes import escape, unescape
from shardline._cloud import consent
from shardline._dataflow.apart import run_in_subprocess
from shardline._engine import JOB_VERSION, Outcome
from shardline._finishing.result import as_text, result_of, with_decision
from shardline._jobs import train
from shardline._run_folder import RunFolder
from shardline._vertex.plan import VertexPlan
from shardline._vertex.spec import job_spec
from shardline._vertex.submit import Launcher

if TYPE_CHECKING:
    from shardline._cloud.preflight import Preflight


def run(description: dict[str, Any]) -> Outcome:
    launcher = Launcher(description)
    plan, flow = launcher.plan, launcher.plan.json["run"]
    packing = _Packing(plan, flow, description.get("standalone", False))
    report = {"run": flow["number"], "output": plan.train["output"]}
    source, *apart = (flow["options"][key] for key in ("source", "validation", "test"))
    sources = map(unescape, [*(source if isinstance(source, list) else [source]), *apart])
    buckets = [path for path in sources if path.startswith("gs://")]
    classes = len(flow["listing"]["classes"])
    if flow["previous"] and not plan.vertex.dry_run:
        with launcher.problems.deferring_refusal():
            packing.require_idle(RunFolder(unescape(flow["previous"])))
    if plan.json["trains_here"]:
        return _train_here(launcher, packing, buckets, report, description)
    if plan.vertex.dry_run:
        launcher.check(buckets, classes, packing.add_needs)
        planned = launcher.dry_run() | report | {"pack": flow["listing"]}
        return Outcome(planned, plan.json["summary"])

    if _was_trained_here(plan):
        if plan.vertex.register:
            raise UsageError(
                "this run was trained here, and only a job's model can be registered. To train it "
                "on Vertex AI, add --restart"
            )
        say("This run is finished already. To fine-tune on Vertex AI, add --restart")
        result = result_of(plan.folder, plan.folder.read_json("scores")["training"])
        outcome = Outcome(dict(result) | report, as_text(result, plan.folder))
        return with_decision(outcome, plan.folder)

    submission, existing = launcher.submission, None
    with launcher.problems.deferring_refusal():
        if flow["previous"]:
            submission.require_idle(unescape(flow["previous"]))
        if flow["packed"]:
            existing = submission.existing()
        else:
            submission.require_idle(plan.output)
    if not existing:
        launcher.check(buckets, classes, packing.add_needs)
        if not plan.vertex.yes:
            consent.ask()
        if not flow["packed"]:
            report["pack"] = packing.finish()
    if flow["stage"] == "pack":
        return Outcome(report, f"Dataset: {printable(plan.dataset)}\n")
    outcome = submission.finish(existing, unescape(flow["root"]))
    return outcome._replace(json=outcome.json | report)


def _was_trained_here(plan: VertexPlan) -> bool:
    """And a job would do no more."""
    folder, is_head = plan.folder, plan.train["options"].get("head_only", False)
    is_done = plan.json["run"]["packed"] and folder.is_finished and folder.has("scores")
    return is_done and is_head and not (plan.restart or folder.has("cloud_job"))


def _train_here(
    launcher: Launcher,
    packing: "_Packing",
    buckets: list[str],
    report: dict[str, Any],
    description: dict[str, Any],
) -> Outcome:
    """Beam's workers pack and compute the features, and this machine fits the head."""
    plan, flow = launcher.plan, launcher.plan.json["run"]
    is_due = not (flow["packed"] and plan.folder.is_finished) or plan.restart
    if is_due or plan.vertex.dry_run:
        launcher.check_without_vertex(buckets, packing.add_needs)
    if plan.vertex.dry_run:
        planned = {"dry_run": True, "trains_here": True, "pack": flow["listing"]}
        return Outcome(planned | report, plan.json["summary"])
    if is_due and packing.is_paid and not plan.vertex.yes:
        consent.ask()
    if not flow["packed"]:
        report["pack"] = packing.finish()
    job = {"version": JOB_VERSION, "command": "train", "plan": plan.train} | packing.for_features()
    if description.get("standalone"):
        result = train.run(job | {"standalone": True})
    else:
        result = run_in_subprocess(job) if "beam" in job else train.run(job)
    return result._replace(json=result.json | report | {"trains_here": True})


class _Packing:
    def __init__(self, plan: VertexPlan, flow: dict[str, Any], standalone: bool) -> None:
        self._standalone = standalone
        self._plan = plan
        self._options = flow["options"]
        self._beam_job = flow["beam_job"]  # None packs in this process.
        self._beam = self._beam_job["beam"] if self._beam_job else {}
        self.is_paid = self._beam.get("runner") == "dataflow"
        self._on_dataflow = self.is_paid and (not flow["packed"] or plan.json["trains_here"])
        spec = job_spec.read(plan.vertex.job_spec) if plan.vertex.job_spec else {}
        if self._on_dataflow and (key := spec.get("encryptionSpec", {}).get("kmsKeyName")):
            self._beam["flags"].insert(0, f"--dataflow_kms_key={key}")

    def add_needs(self, preflight: "Preflight") -> None:
        if not self._on_dataflow:
            return
        from shardline._dataflow.on_dataflow import Launch, places_read_by
        from shardline._dataflow.options import pipeline_options

        with preflight.problems.catching():
            options = pipeline_options(self._beam, self._options)
            launch = Launch(options, self._beam, self._plan.dataset)
            launch.add_needs(preflight, places_read_by(self._options))

    def require_idle(self, run: RunFolder) -> None:
        if not self._on_dataflow:
            return
        from shardline._dataflow.service import DataflowJobs, job_name

        jobs = DataflowJobs(self._plan.vertex.project, self._plan.vertex.region)
        for doing, folder, work in (
            ("packing", run.path("dataset"), "pack"),
            ("at work on", str(run), "embed"),
        ):
            if active := jobs.active(job_name(folder, work)):
                raise ShardlineError(
                    f"the Dataflow job {active.id} is still {doing} {folder}, from before the "
                    "source or the options changed. Wait for it, or stop it with `shardline "
                    "cancel`, and then run this again"
                )

    def finish(self) -> dict[str, Any]:
        """Returns pack's report."""
        if not self._beam_job:
            return _engine.run_command("pack", self._options).json
        self._mark_checked()
        if self._standalone:
            from shardline._dataflow import launch

            result = launch.run(self._beam_job)
        else:
            result = run_in_subprocess(self._beam_job)
        print(result.text, end="", file=sys.stderr)
        return result.json

    def for_features(self) -> dict[str, Any]:
        """What to add to a job description."""
        self._mark_checked()
        limit = self._plan.json["features_time_limit"]
        return {"beam": self._beam | {"time_limit": limit}} if self._beam else {}

    def _mark_checked(self) -> None:
        if self._on_dataflow:
            self._beam |= {"checked": True, "yes": True}
            if not self._beam["wheel"]:  # The one that was checked.
                from shardline.wheel import for_this_process

                self._beam["wheel"] = escape(str(for_this_process()))
