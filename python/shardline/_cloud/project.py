"""Reads what a job depends on in a project: its APIs, quota, buckets and permissions."""

import functools
import os
import shlex
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import quote

from google.api_core import exceptions

from shardline._cloud.buckets import PAYER, private_endpoint
from shardline._cloud.connection import FAILURES, Rest, disabled_api, words_of
from shardline._cloud.roles import CALLER, Grant, Resource

_T = TypeVar("_T")
_R = TypeVar("_R")

# The checks use these, and a job does not.
CHECKING_APIS = ("cloudresourcemanager", "iam", "policytroubleshooter")
_APIS = ("aiplatform", "compute", "dataflow", "storage", *CHECKING_APIS)
_USAGE = "https://serviceusage.googleapis.com"
_PATIENCE = 10
_UNLIMITED = 1 << 62
_FULL_NAMES = {
    "project": "//cloudresourcemanager.googleapis.com/projects/{}",
    "bucket": "//storage.googleapis.com/projects/_/buckets/{}",
    "repository": "//artifactregistry.googleapis.com/{}",
}


class UnreadableError(Exception):
    """The answer cannot be had. `status` is 0 if Google was not reached."""

    def __init__(self, cause: str, status: int, command: str = "") -> None:
        super().__init__(cause)
        self.status, self.command = status, command


class Project:
    def __init__(self, name: str, region: str) -> None:
        self.name, self.region = name, region
        self._rest = Rest()
        # Each is asked for by several checks.
        self.limit = functools.cache(self._limit)
        self.bucket = functools.cache(self._bucket)

    @property
    def caller(self) -> str:
        """As a member of a policy, and as a word for the shell."""
        email = getattr(self._rest.credentials, "service_account_email", "")
        if "@" in email:
            return shlex.quote(f"serviceAccount:{email}")
        return '"user:$(gcloud config get-value account)"'

    def enable(self, apis: Iterable[str]) -> str:
        return f"gcloud services enable {' '.join(apis)} --project={shlex.quote(self.name)}"

    @functools.cached_property
    def _services(self) -> list[Any]:
        names = [f"projects/{self.name}/services/{api}.googleapis.com" for api in _APIS]
        url = f"{_USAGE}/v1/projects/{self.name}/services:batchGet"
        return list(
            self._read(url, role="serviceusage.serviceUsageViewer", names=names)["services"]
        )

    @property
    def number(self) -> str:
        return str(self._services[0]["name"].split("/")[1])

    def disabled(self, apis: Iterable[str]) -> list[str]:
        off = {s["name"].rpartition("/")[2] for s in self._services if s["state"] != "ENABLED"}
        return [host for api in apis if (host := f"{api}.googleapis.com") in off]

    def limits(self, metrics: Iterable[str]) -> dict[str, int]:
        """Those that can be read."""
        found = each(self.limit, metrics)
        return {metric: limit for metric, limit in found.items() if isinstance(limit, int)}

    def _limit(self, metric: str) -> int:
        service = f"projects/{self.name}/services/{metric.partition('/')[0]}"
        url = f"{_USAGE}/v1beta1/{service}/consumerQuotaMetrics/{quote(metric, safe='')}"
        limits = self._read(url, role="serviceusage.serviceUsageViewer")["consumerQuotaLimits"]
        # A bucket with no region holds for all that have none of their own. Zero is left out.
        by_region = {
            bucket.get("dimensions", {}).get("region"): int(bucket.get("effectiveLimit", 0))
            for bucket in limits[0].get("quotaBuckets", ())
        }
        limit = by_region.get(self.region, by_region.get(None, 0))
        return _UNLIMITED if limit < 0 else limit

    def _bucket(self, name: str) -> dict[str, str]:
        """With its "location" and "projectNumber"."""
        return dict(self._read_bucket(name, ""))

    def caller_lacks(self, resource: Resource, wanted: list[str]) -> list[str]:
        if resource.kind == "bucket":
            reply = self._read_bucket(resource.name, "/iam/testPermissions", permissions=wanted)
        else:
            place = "cloudresourcemanager.googleapis.com/v3/projects"
            if resource.kind == "account":
                place = "iam.googleapis.com/v1/projects/-/serviceAccounts"
            url = f"https://{place}/{quote(resource.name)}:testIamPermissions"
            reply = self._read(url, {"permissions": wanted})
        return [name for name in wanted if name not in reply.get("permissions", ())]

    def lacks(self, grant: Grant) -> list[str]:
        if grant.account == CALLER:
            return self.caller_lacks(grant.resource, grant.permissions)
        # Policy Troubleshooter follows groups and folders, but only for one who may read the
        # whole organisation's policies.
        url = "https://policytroubleshooter.googleapis.com/v1/iam:troubleshoot"
        resource = _FULL_NAMES[grant.resource.kind].format(grant.resource.name)
        who = {"principal": grant.account, "fullResourceName": resource}
        try:
            access = {
                name: self._read(url, {"accessTuple": who | {"permission": name}}, payer=self.name)
                for name in grant.permissions
            }
            verdicts = {name: answer.get("access") for name, answer in access.items()}
            if "UNKNOWN_INFO_DENIED" not in verdicts.values():
                return [name for name, verdict in verdicts.items() if verdict == "NOT_GRANTED"]
        except UnreadableError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
        return [] if grant.is_among(self._roles_of(grant)) else grant.permissions

    def _roles_of(self, grant: Grant) -> set[str]:
        """Those that the account has in its own name, on the resource or its project."""
        kind, name = grant.resource
        project = name if kind == "project" else self.name
        url = f"https://cloudresourcemanager.googleapis.com/v3/projects/{project}:getIamPolicy"
        policies = [self._read(url, {}, role="iam.securityReviewer")]
        if kind == "bucket" and self.bucket(name)["projectNumber"] == self.number:
            policies.append(self._read_bucket(name, "/iam"))
        elif kind != "project":
            raise UnreadableError("you may not read your organisation's policies", 403)
        return {
            binding["role"].removeprefix("roles/")
            for policy in policies
            for binding in policy.get("bindings", ())
            if f"serviceAccount:{grant.account}" in binding["members"]
        }

    def _read_bucket(self, name: str, path: str, **query: Any) -> Any:
        host = private_endpoint() or "https://storage.googleapis.com"
        return self._read(
            f"{host}/storage/v1/b/{name}{path}", userProject=os.environ.get(PAYER), **query
        )

    def _read(self, url: str, body: Any = None, role: str = "", **query: Any) -> Any:
        try:
            return self._rest.call(url, body, _PATIENCE, **query)
        except FAILURES as error:
            cause = error.cause if isinstance(error, exceptions.RetryError) else error
            status = int(cause.code) if isinstance(cause, exceptions.ClientError) else 0
            if api := disabled_api(cause):
                raise UnreadableError(f"{api} is off", status, self.enable([api])) from error
            grant = Grant(CALLER, role, Resource("project", self.name))
            command = grant.command(self.caller) if role and status == 403 else ""
            raise UnreadableError(words_of(cause), status, command) from error


def each(read: Callable[[_T], _R], things: Iterable[_T]) -> dict[_T, _R | UnreadableError]:
    """Several at once, since each takes a trip to Google."""

    def attempt(thing: _T) -> tuple[_T, _R | UnreadableError]:
        try:
            return thing, read(thing)
        except UnreadableError as error:
            return thing, error

    with ThreadPoolExecutor(8) as pool:
        return dict(pool.map(attempt, things))
