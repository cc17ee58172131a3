"""`shardline run --project`: pack, then train, doing only what is still to be done."""

import contextlib
import sys
from typing import Any

from shardline import _engine, job
from shardline._console import printable, say
from shardline._json import unescape
from shardline.errors import ShardlineError
from shardline.job import Result
from shardline.training.folders import open_folder
from shardline.vertex import submit
from shardline.vertex.request import Request


def run(description: dict[str, Any]) -> Result:
    request, flow = Request.from_description(description), description["run"]
    facts = {"run": flow["number"], "output": request.train["output"]}
    if request.cloud.dry_run:
        planned = submit.dry_run(description) | facts | {"pack": flow["listing"]}
        return Result(planned, description["plan"])

    submission = submit.connect(request)
    packing = _Packing(request, flow, description.get("standalone", False))
    if flow["previous"]:
        submission.require_idle(unescape(flow["previous"]))
        packing.require_idle(unescape(flow["previous"]) + "/dataset")
    existing = submission.existing() if flow["packed"] else None
    if not existing:
        if not flow["packed"]:
            submission.require_idle(request.output)
        sources = [unescape(flow["options"][key]) for key in ("source", "validation", "test")]
        buckets = [path for path in sources if path.startswith("gs://")]
        submission.check(buckets, len(flow["listing"]["classes"]), packing.permissions)
        submit.show_plan(description)
        if not flow["yes"]:
            _ask()
        if not flow["packed"]:
            facts["pack"] = packing.finish()
    if flow["stage"] == "pack":
        return Result(facts, f"Dataset: {printable(request.dataset)}\n")
    result = submission.finish(existing, unescape(flow["root"]))
    return Result(result.json | facts, result.text)


def _ask() -> None:
    print("Start, and pay for it? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = ""
    with contextlib.suppress(EOFError, OSError, RuntimeError):  # There is nobody to ask.
        answer = input()  # Unlike sys.stdin, this reaches a notebook's reader.
    if answer.strip().lower() not in ("y", "yes"):
        say("")
        raise ShardlineError("nothing was started. Answer y, or add --yes")


class _Packing:
    def __init__(self, request: Request, flow: dict[str, Any], standalone: bool) -> None:
        self._run_job = job.run if standalone else job.run_in_subprocess
        self._dataset = request.dataset
        self._options = flow["options"]
        self._beam_job = flow["beam_job"]  # None packs in this process.
        self._dataflow = None
        self.permissions = []
        if self._beam_job and self._beam_job["beam"]["runner"] == "dataflow" and not flow["packed"]:
            from shardline.vertex.dataflow import PackingJobs, job_name

            self._dataflow = PackingJobs(request.cloud)
            self._beam_job["beam"]["flags"].append(f"--job_name={job_name(self._dataset)}")
            self.permissions = ["dataflow.jobs.create"]

    def require_idle(self, dataset: str) -> None:
        if self._dataflow and (active := self._dataflow.active(dataset)):
            raise ShardlineError(
                f"the Dataflow job {active.id} is still packing {dataset}, from before the source "
                "or the options changed. Wait for it or cancel it, and then run this again"
            )

    def finish(self) -> Any:
        """Returns pack's report, unless a job that was running already did the work."""
        if self._dataflow and (console := self._dataflow.wait(self._dataset)):
            if open_folder(self._dataset).has("manifest.json"):
                return None
            raise ShardlineError(
                f"the Dataflow job ended without finishing {self._dataset}. Its shards are kept, "
                f"and the same command resumes. Logs: {console}"
            )
        if not self._beam_job:
            return _engine.run_command("pack", self._options).json
        result = self._run_job(self._beam_job)
        print(result.text, end="", file=sys.stderr)
        return result.json
