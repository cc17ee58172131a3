"""Checks a project for what a job will need. What cannot be read is said, and stops nothing."""

import shlex
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any

from shardline._base.console import say
from shardline._base.errors import ShardlineError
from shardline._base.progress import Progress
from shardline._cloud import roles
from shardline._cloud.buckets import bucket_of
from shardline._cloud.problems import Problems
from shardline._cloud.project import CHECKING_APIS, Project, UnreadableError, each
from shardline._cloud.roles import CALLER, Grant

_USD_TO_MOVE_A_GIGABYTE = (0.02, 0.14)  # Within a continent, and between the dearest two.


class Preflight:
    def __init__(self, project: Project, problems: Problems) -> None:
        self.project, self.problems = project, problems
        self._apis: dict[str, None] = {}
        self._grants: dict[Grant, None] = {}

    @classmethod
    def reach(cls, name: str, region: str, problems: Problems, dry_run: bool) -> "Preflight | None":
        """A dry run does without a project that it cannot reach."""
        try:
            project = Project(name, region)
            if dry_run:
                project.disabled(())
        except (ShardlineError, UnreadableError) as error:
            if not dry_run:
                raise
            if getattr(error, "status", 0) != HTTPStatus.FORBIDDEN:
                say(f"The project is not checked: {error}")
                return None
        return cls(project, problems)

    def need(self, apis: Iterable[str], grants: Iterable[Grant]) -> None:
        """They are checked by `finish`, so that each is asked about and told once."""
        self._apis |= dict.fromkeys(apis)
        self._grants |= dict.fromkeys(grants)

    def finish(self) -> None:
        with Progress("Checking the project's APIs and roles"):
            self._check_apis()
            answers = each(self.project.lacks, self._grants)
        for grant, lacking in answers.items():
            self._judge(grant, lacking)

    def need_dataflow(
        self, options: Mapping[str, Any], reads: list[str], writes: list[str]
    ) -> None:
        """`options` are Beam's."""
        account = options["service_account_email"] or self.default_account(
            "{}-compute@developer.gserviceaccount.com", "the workers' permissions"
        )
        image = options["sdk_container_image"] or ""
        temp = options["temp_location"]
        self.need(
            ("dataflow", "compute", "storage"),
            roles.for_dataflow(self.project.name, account, reads, writes, temp, image),
        )

    def default_account(self, pattern: str, what: str) -> str:
        try:
            return pattern.format(self.project.number)
        except UnreadableError as error:
            self._note(what, error)
            return ""

    def bucket_fact(self, path: str, key: str) -> str | None:
        """Nothing if we may not ask: the roles for objects do not cover their bucket."""
        try:
            return self.project.bucket(bucket_of(path))[key].lower()
        except UnreadableError:
            return None

    def check_output(self, output: str) -> None:
        region = self.project.region
        if (location := self.bucket_fact(output, "location")) not in (None, region):
            self.problems.add(
                f"{output} is in {location}, but Vertex AI needs its output in a regional bucket "
                f"where the job runs, {region}. Use another --region, or a new bucket",
                f"gcloud storage buckets create gs://{bucket_of(output)}-{region} "
                f"--location={region} --uniform-bucket-level-access "
                f"--project={shlex.quote(self.project.name)}",
            )

    def price_transfer(self, inputs: Iterable[str], gigabytes: float) -> None:
        """`gigabytes` are all that the job reads of the inputs."""
        region = self.project.region
        for path in inputs:
            if (location := self.bucket_fact(path, "location")) not in (None, region):
                low, high = (gigabytes * usd for usd in _USD_TO_MOVE_A_GIGABYTE)
                say(
                    f"  transfer  {path} is in {location}. Reading {gigabytes:,.1f} GB from "
                    f"{region} is slower, and adds ${low:,.2f} to ${high:,.2f}"
                )
                return

    def check_workers_quota(self, machine: str, vcpus: int) -> None:
        """With quota for one machine, Dataflow starts as many as it can."""
        use = {"metric": "compute.googleapis.com/n2_cpus", "amount": vcpus, "default_limit": None}
        self.check_quota(machine, [use], "Add -- --machine_type=e2-standard-4")

    def check_quota(self, machine: str, uses: Iterable[Mapping[str, Any]], way_out: str) -> None:
        project = self.project
        for use in uses:
            metric, amount, default = use["metric"], use["amount"], use["default_limit"]
            try:
                limit = project.limit(metric)
            except UnreadableError as error:
                self._note("the quota", error)
                if default is not None and default < amount:
                    self.problems.add(
                        f"{machine} needs {amount} of the quota {metric}, which cannot be read. A "
                        f"new project has {default}. {way_out}"
                    )
                continue
            if limit < amount:
                self.problems.add(
                    f"{machine} needs {amount} of the quota {metric} in {project.region}, and the "
                    f"project has {limit}. {way_out}, or ask Google for more",
                    project.enable(["cloudquotas.googleapis.com"]),
                    _ask_for_quota(project, metric, amount),
                )

    def _check_apis(self) -> None:
        try:
            off, helpful = map(self.project.disabled, (self._apis, CHECKING_APIS))
        except UnreadableError as error:
            self._note("the APIs", error)
            return
        if off:
            self.problems.add(
                f"these APIs are off in {self.project.name}: {', '.join(off)}",
                self.project.enable(off + helpful),
            )

    def _judge(self, grant: Grant, lacking: list[str] | UnreadableError) -> None:
        if not isinstance(lacking, UnreadableError):
            if lacking:
                self.problems.add(
                    f"{f'{grant.account} lacks' if grant.account else 'you lack'} the permission "
                    f"{', '.join(lacking)} on {grant.resource}, which roles/{grant.role} gives",
                    grant.command(self.project.caller),
                )
        elif lacking.status == HTTPStatus.NOT_FOUND and grant.account == CALLER:
            # Compute Engine's own account comes with its API.
            if not grant.resource.name.endswith("-compute@developer.gserviceaccount.com"):
                self.problems.add(f"{grant.resource} does not exist. Check its name")
        else:
            self._note(f"the permissions of {grant.account or 'your account'}", lacking)

    def _note(self, what: str, error: UnreadableError) -> None:
        self.problems.unchecked(what, str(error), error.command)


def _ask_for_quota(project: Project, metric: str, amount: int) -> str:
    """A request names a quota by an id, which only the service can tell from the metric."""
    scope = f"--service={metric.partition('/')[0]} --project={shlex.quote(project.name)}"
    lookup = (
        f"gcloud beta quotas info list {scope} --filter=metric={metric} --format='value(quotaId)'"
    )
    return (
        f'gcloud beta quotas preferences create {scope} --quota-id="$({lookup})" '
        f"--dimensions=region={project.region} --preferred-value={amount} "
        '--email="$(gcloud config get-value account)"'
    )
