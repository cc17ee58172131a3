"""Who needs which role, and the gcloud line that grants it. docs/cloud/setup.md has the table."""

import os
import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from shardline._cloud.buckets import PAYER, bucket_of

CALLER = ""

# What Shardline and Beam use of each role. Any role that holds these will do.
PERMISSIONS = {
    "aiplatform.user": [f"aiplatform.customJobs.{verb}" for verb in ("create", "get", "list")],
    "artifactregistry.reader": ["artifactregistry.repositories.downloadArtifacts"],
    "dataflow.developer": [f"dataflow.jobs.{verb}" for verb in ("create", "get", "list")],
    "dataflow.worker": ["dataflow.workItems.lease"],
    "iam.serviceAccountUser": ["iam.serviceAccounts.actAs"],
    "serviceusage.serviceUsageConsumer": ["serviceusage.services.use"],
    "storage.legacyBucketReader": ["storage.buckets.get"],
    "storage.objectUser": [
        f"storage.objects.{verb}" for verb in ("create", "delete", "get", "list")
    ],
    "storage.objectViewer": ["storage.objects.get", "storage.objects.list"],
}

_WIDER = {
    "storage.objectUser": ["storage.admin", "storage.objectAdmin"],
    "storage.objectViewer": ["storage.admin", "storage.objectAdmin", "storage.objectUser"],
}

_REPOSITORY = re.compile(r"([a-z0-9-]+)-docker\.pkg\.dev/([^/]+)/([^/]+)/")


class Resource(NamedTuple):
    kind: str  # project, bucket, account or repository.
    name: str

    def __str__(self) -> str:
        return f"gs://{self.name}" if self.kind == "bucket" else f"the {self.kind} {self.name}"


class Grant(NamedTuple):
    account: str  # An email address, or CALLER.
    role: str  # Without roles/.
    resource: Resource
    also: tuple[str, ...] = ()  # Further permissions of the role that this job uses.

    @property
    def permissions(self) -> list[str]:
        return [*PERMISSIONS[self.role], *self.also]

    def is_among(self, roles: set[str]) -> bool:
        """Whether one of these is its role, or a well-known wider one."""
        return not roles.isdisjoint({self.role, "owner", "editor", *_WIDER.get(self.role, ())})

    def command(self, caller: str) -> str:
        """`caller` is a member, as a word for the shell."""
        name = self.resource.name
        group, target = {
            "project": ("projects", name),
            "bucket": ("storage buckets", f"gs://{name}"),
            "account": ("iam service-accounts", name),
            "repository": ("artifacts repositories", name),
        }[self.resource.kind]
        member = shlex.quote(f"serviceAccount:{self.account}") if self.account else caller
        return (
            f"gcloud {group} add-iam-policy-binding {shlex.quote(target)} --member={member} "
            f"--role=roles/{self.role}"
        )


def for_storage(account: str, reads: Iterable[str], writes: Iterable[str]) -> list[Grant]:
    written = _buckets(writes)
    grants = [Grant(account, "storage.objectUser", bucket) for bucket in written]
    grants += [
        Grant(account, "storage.objectViewer", b) for b in _buckets(reads) if b not in written
    ]
    if payer := os.environ.get(PAYER):
        grants.append(
            Grant(account, "serviceusage.serviceUsageConsumer", Resource("project", payer))
        )
    return grants


def for_dataflow(
    project: str, account: str, reads: list[str], writes: list[str], temp: str, image: str
) -> list[Grant]:
    """`account` is the workers', or empty if it cannot be known."""
    here = Resource("project", project)
    grants = [
        Grant(CALLER, "dataflow.developer", here),
        Grant(CALLER, "storage.legacyBucketReader", *_buckets([temp])),
        *for_storage(CALLER, [], [temp]),
    ]
    if not account:
        return grants
    grants += [
        Grant(CALLER, "iam.serviceAccountUser", Resource("account", account)),
        Grant(account, "dataflow.worker", here),
        *for_storage(account, reads, [*writes, temp]),
    ]
    if found := _REPOSITORY.match(image):
        name = f"projects/{found[2]}/locations/{found[1]}/repositories/{found[3]}"
        grants.append(Grant(account, "artifactregistry.reader", Resource("repository", name)))
    return grants


def _buckets(paths: Iterable[str]) -> list[Resource]:
    names = dict.fromkeys(bucket_of(path) for path in paths if path.startswith("gs://"))
    return [Resource("bucket", name) for name in names]
