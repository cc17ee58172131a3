"""What `submit` and `run` do before they spend: settle the plan, check everything, and show it."""

import functools
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from shardline import _engine
from shardline._base.console import say
from shardline.cloud.problems import Problems
from shardline.errors import missing_package
from shardline.vertex.launch import checks
from shardline.vertex.request import Request
from shardline.vertex.spec.custom_job import custom_job
from shardline.vertex.spec.staging import Staging

if TYPE_CHECKING:
    from shardline.cloud.preflight import Preflight
    from shardline.vertex.launch.submission import Submission


class Launcher:
    def __init__(self, description: dict[str, Any]) -> None:
        self.problems = Problems()
        self._preflight = self._reach(description["cloud"])
        if self._preflight and (choice := description.get("choice")):
            quota = self._preflight.project.limits(choice["metrics"])
            sections = _engine.native().replan(json.dumps(choice), json.dumps(quota))
            description = description | json.loads(sections)
        self.description = description
        self.request = Request.from_description(description)
        self._staging = Staging(self.request)

    @functools.cached_property
    def submission(self) -> "Submission":
        return connect(self.request, self._staging)

    def check(
        self, inputs: list[str], classes: int, more: Callable[["Preflight"], None] | None = None
    ) -> None:
        """Shows the plan, and raises with every problem. `inputs` are read from this machine."""
        request, preflight = self.request, self._preflight
        checks.check_here(request, self._staging, classes, self.problems, whole=bool(preflight))
        if preflight:
            checks.check_project(request, self.description.get("quota", []), inputs, preflight)
            if more:
                more(preflight)
            preflight.finish()
        if self.problems or not (request.cloud.dry_run and "run" in self.description):
            show_plan(self.description)  # A dry `run` has it as its result.
        self.problems.conclude(request.cloud.skip_checks)
        if not request.cloud.dry_run:
            self.submission.probe()

    def dry_run(self) -> dict[str, Any]:
        say("Dry run: nothing was written or started")
        cloud = self.request.cloud
        return {
            "dry_run": True,
            "checked": bool(self._preflight),
            "parent": f"projects/{cloud.project}/locations/{cloud.region}",
            **{key: self.description.get(key) for key in ("machine", "estimate", "most_usd")},
            "job": custom_job(self.request, self._staging.folder),
        }

    def _reach(self, cloud: dict[str, Any]) -> "Preflight | None":
        try:
            from shardline.cloud.preflight import Preflight
        except ImportError as error:
            if cloud["dry_run"]:
                return None
            raise missing_package(error, "vertex") from error
        return Preflight.reach(cloud["project"], cloud["region"], self.problems, cloud["dry_run"])


def show_plan(description: dict[str, Any]) -> None:
    for line in description["plan"].splitlines():
        say(line)


def connect(request: Request, staging: Staging | None = None) -> "Submission":
    """Loads the SDK, which a dry run does without."""
    try:
        from shardline.vertex.launch.submission import Submission
    except ImportError as error:
        raise missing_package(error, "vertex") from error
    return Submission(request, staging)
