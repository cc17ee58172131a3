"""`shardline submit`, and what `run` too does before it spends: plan, check and show the plan."""

import functools
import importlib.util
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from shardline import _engine
from shardline._base.console import say
from shardline._base.errors import missing_package
from shardline._cloud import consent, roles
from shardline._cloud.problems import Problems
from shardline._dataset import Dataset
from shardline._engine import Outcome
from shardline._vertex.launch import checks
from shardline._vertex.plan import VertexOptions, VertexPlan
from shardline._vertex.spec import container
from shardline._vertex.spec.custom_job import custom_job
from shardline._vertex.spec.staging import Staging

if TYPE_CHECKING:
    from shardline._cloud.preflight import Preflight
    from shardline._vertex.launch.submission import Submission


def run(description: dict[str, Any]) -> Outcome:
    launcher, existing = Launcher(description), None
    plan = launcher.plan
    if plan.vertex.dry_run:
        launcher.check([plan.dataset], classes=2)
        result = launcher.dry_run()
        return Outcome(result, json.dumps(result["job"], indent=2) + "\n")

    with launcher.problems.deferring_refusal():
        existing = launcher.submission.existing()
    if not existing:
        launcher.check([plan.dataset], len(Dataset(plan.dataset).classes))
        if not plan.vertex.yes:
            consent.ask()
    return launcher.submission.finish(existing, plan.output)


def make_plan(description: dict[str, Any], quota: dict[str, int]) -> VertexPlan:
    """Calls the command again, now with the facts that it has asked for."""
    has_tensorflow = container.PYTHON_MINOR in container.PYTHONS["tpu"]
    can_train = all(map(importlib.util.find_spec, ("tensorflow", "onnxruntime")))
    facts = json.dumps(
        {"quota": quota, "has_tensorflow_for_tpus": has_tensorflow, "can_train_here": can_train}
    )
    arguments = json.dumps(description["arguments"])
    outcome = _engine.native().plan_in_cloud(description["command"], arguments, facts)
    return VertexPlan(json.loads(outcome)["json"])


class Launcher:
    def __init__(self, description: dict[str, Any]) -> None:
        self.problems = Problems()
        self._preflight = self._reach(VertexOptions(**description["vertex"]))
        quota = self._preflight.project.limits(description["metrics"]) if self._preflight else {}
        self.plan = make_plan(description, quota)
        self._staging = Staging(self.plan.vertex, self.plan.model, self.plan.folder)

    @functools.cached_property
    def submission(self) -> "Submission":
        try:  # It loads the SDK, which a dry run does without.
            from shardline._vertex.launch.submission import Submission
        except ImportError as error:
            raise missing_package(error, "vertex") from error
        return Submission(self.plan, self._staging)

    def check(
        self, inputs: list[str], classes: int, more: Callable[["Preflight"], None] | None = None
    ) -> None:
        """Shows the plan, and raises with every problem. `inputs` are read from this machine."""
        plan, preflight = self.plan, self._preflight
        checks.check_here(plan, self._staging, classes, self.problems, whole=bool(preflight))
        if preflight:
            checks.check_project(plan, inputs, preflight)
            if more:
                more(preflight)
            preflight.finish()
        self._conclude()
        if not plan.vertex.dry_run:
            self.submission.probe()

    def check_without_vertex(self, inputs: list[str], more: Callable[["Preflight"], None]) -> None:
        if preflight := self._preflight:
            preflight.price_transfer(inputs, self.plan.json["read_gb"])
            preflight.need(["storage"], roles.for_storage(roles.CALLER, inputs, [self.plan.output]))
            more(preflight)
            preflight.finish()
        self._conclude()

    def _conclude(self) -> None:
        plan = self.plan
        is_the_result = plan.vertex.dry_run and "run" in plan.json
        if self.problems or not is_the_result:
            for line in plan.json["summary"].splitlines():
                say(line)
        self.problems.conclude(plan.vertex.skip_checks)

    def dry_run(self) -> dict[str, Any]:
        say("Dry run: nothing was written or started")
        vertex = self.plan.vertex
        return {
            "dry_run": True,
            "checked": bool(self._preflight),
            "parent": f"projects/{vertex.project}/locations/{vertex.region}",
            **{key: self.plan.json[key] for key in ("machine", "estimate", "most_usd")},
            "job": custom_job(self.plan, self._staging.folder),
        }

    def _reach(self, vertex: VertexOptions) -> "Preflight | None":
        try:
            from shardline._cloud.preflight import Preflight
        except ImportError as error:
            if vertex.dry_run:
                return None
            raise missing_package(error, "vertex") from error
        return Preflight.reach(vertex.project, vertex.region, self.problems, vertex.dry_run)
