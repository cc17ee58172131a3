"""A Google Cloud project, modelled on Google's documentation and not on our own tables."""

import re
import shlex
from urllib.parse import unquote

NUMBER = "1234"
CALLER = "user:me@example.com"
WORKERS = f"serviceAccount:{NUMBER}-compute@developer.gserviceaccount.com"
AGENT = f"serviceAccount:service-{NUMBER}@gcp-sa-aiplatform-cc.iam.gserviceaccount.com"

OBJECTS = [f"storage.objects.{verb}" for verb in ("get", "list", "create", "delete", "update")]
ROLES = {
    "aiplatform.user": ["aiplatform.customJobs.", "aiplatform.models.", "aiplatform.endpoints."],
    "aiplatform.customCodeServiceAgent": [
        *OBJECTS,
        "storage.buckets.",
        "serviceusage.services.use",
    ],
    "artifactregistry.reader": ["artifactregistry.repositories.downloadArtifacts"],
    "dataflow.developer": ["dataflow.jobs.", "dataflow.messages."],
    "dataflow.worker": [
        "dataflow.workItems.",
        "dataflow.jobs.get",
        "storage.buckets.get",
        "storage.objects.create",
        "storage.objects.get",
    ],
    "iam.securityReviewer": ["resourcemanager.projects.getIamPolicy"],
    "iam.serviceAccountUser": ["iam.serviceAccounts.actAs"],
    "owner": [""],
    "serviceusage.serviceUsageConsumer": ["serviceusage.services.use"],
    "serviceusage.serviceUsageViewer": ["serviceusage.services.get", "serviceusage.quotas.get"],
    "storage.legacyBucketReader": ["storage.buckets.get", "storage.objects.list"],
    "storage.objectUser": OBJECTS,
    "storage.objectViewer": OBJECTS[:2],
}
METRIC = "aiplatform.googleapis.com/custom_model_training_"
# For training in us-central1. Every other accelerator has none.
DEFAULT_QUOTA = {"cpus": 2200, "nvidia_t4_gpus": 12, "nvidia_v100_gpus": 6, "nvidia_a100_gpus": 8}
ON_FROM_THE_START = {"serviceusage", "storage"}
OTHER_APIS = {
    "aiplatform",
    "cloudresourcemanager",
    "compute",
    "dataflow",
    "iam",
    "policytroubleshooter",
}


class RefusalError(Exception):
    """Its arguments are a status and a message."""


class Project:
    """It starts out in full working order. A resource is "demo", "gs://BUCKET", or another name."""

    def __init__(self):
        self.apis = ON_FROM_THE_START | OTHER_APIS
        self.bindings = {
            (CALLER, "owner", "demo"),
            (WORKERS, "owner", "demo"),
            (AGENT, "aiplatform.customCodeServiceAgent", "demo"),
        }
        self.quota = dict(DEFAULT_QUOTA)
        self.foreign = set()  # Resources of other projects.
        self.n2_cpus = 32
        self.reviews_organisation = True  # Whether the caller may read the policies above it.

    def make_new(self):
        """As in an organisation made since May 2024, where no default account has a role."""
        self.apis = set(ON_FROM_THE_START)
        self.reviews_organisation = False
        self.bindings.remove((WORKERS, "owner", "demo"))

    def allows(self, member, permission, resource="demo"):
        places = {resource} if resource in self.foreign else {resource, "demo"}
        roles = (role for who, role, where in self.bindings if who == member and where in places)
        return any(permission.startswith(tuple(ROLES[role])) for role in roles)

    def require(self, api, permission=None, resource="demo"):
        if api not in self.apis:
            link = f"https://console.developers.google.com/apis/api/{api}.googleapis.com/overview"
            raise RefusalError(
                403,
                f"This API is disabled. Enable it by visiting {link}?project=demo",
            )
        if permission and not self.allows(CALLER, permission, resource):
            raise RefusalError(403, f"Permission '{permission}' denied on {resource}.")

    def require_quota(self, spec):
        uses = {}
        for pool in spec["workerPoolSpecs"]:
            machine = pool["machineSpec"]
            name, count = (
                machine["acceleratorType"].lower().replace("tesla_", ""),
                machine["acceleratorCount"],
            )
            if machine["machineType"].startswith("ct"):
                rows, columns = map(int, machine["tpuTopology"].split("x"))
                name, count = (
                    "tpu_v5e" if "5" in machine["machineType"] else "tpu_v6e",
                    rows * columns,
                )
            name += "_gpus" * name.startswith("nvidia")
            uses[name] = uses.get(name, 0) + count * int(pool["replicaCount"])
        if over := [
            METRIC + name for name, count in uses.items() if count > self.quota.get(name, 0)
        ]:
            raise RefusalError(429, f"The following quota metrics exceed quota limits: {over[0]}")

    def gcloud(self, line):
        """Does what the line would."""
        line = line.replace("$(gcloud config get-value account)", CALLER.removeprefix("user:"))
        line = re.sub(
            r"\$\(gcloud beta quotas info list .*--filter=metric=(\S+) .*?'\)", r"\1", line
        )
        words = shlex.split(line)
        flags = dict(word[2:].split("=", 1) for word in words if word.startswith("--"))
        match [word for word in words if not word.startswith("--")]:
            case ["gcloud", "services", "enable", *hosts]:
                self.apis |= {host.removesuffix(".googleapis.com") for host in hosts}
            case ["gcloud", *group, "add-iam-policy-binding", resource]:
                kinds = {
                    "gs://": "storage buckets",
                    "@": "iam service-accounts",
                    "/repositories/": "artifacts repositories",
                    "": "projects",
                }
                assert " ".join(group) == next(kinds[mark] for mark in kinds if mark in resource)
                self.bindings.add((flags["member"], flags["role"].removeprefix("roles/"), resource))
            case ["gcloud", "beta", "quotas", "preferences", "create"]:
                self.require("cloudquotas")
                self.quota[flags["quota-id"].removeprefix(METRIC)] = int(flags["preferred-value"])
            case _:
                raise AssertionError(f"not a command that mends anything: {line}")

    def answer(self, path, query, body, payer=None):
        """None for a path of some other service."""
        path = unquote(path)
        if path == "/v1/projects/demo/services:batchGet":
            self.require("serviceusage", "serviceusage.services.get")
            hosts = [name.rpartition("/")[2] for name in query["names"]]
            states = [
                "ENABLED" if host.split(".")[0] in self.apis else "DISABLED" for host in hosts
            ]
            return {
                "services": [
                    {"name": f"projects/{NUMBER}/services/{host}", "state": state}
                    for host, state in zip(hosts, states, strict=True)
                ]
            }
        if found := re.search(f"/consumerQuotaMetrics/{METRIC}(?:preemptible_)?(.+)", path):
            self.require("serviceusage", "serviceusage.quotas.get")
            limit = {"effectiveLimit": str(n)} if (n := self.quota.get(found[1])) else {}
            buckets = [{}, {"dimensions": {"region": "us-central1"}, **limit}]
            return {"consumerQuotaLimits": [{"quotaBuckets": buckets}]}
        if found := re.fullmatch(r"/v3/projects/(.+):testIamPermissions", path):
            self.require("cloudresourcemanager")
            return self._held(body["permissions"], found[1])
        if found := re.fullmatch(r"/v1/projects/-/serviceAccounts/(.+):testIamPermissions", path):
            self.require("iam")
            if found[1].startswith("absent@") or (
                "-compute@" in found[1] and "compute" not in self.apis
            ):
                raise RefusalError(404, "Unknown service account")
            return self._held(body["permissions"], found[1])
        if found := re.fullmatch(r"/storage/v1/b/([^/]+)/iam/testPermissions", path):
            return self._held(query["permissions"], f"gs://{found[1]}")
        if found := re.fullmatch(r"/storage/v1/b/([^/]+)", path):
            self.require("storage", "storage.buckets.get", f"gs://{found[1]}")
            owner = "9" if f"gs://{found[1]}" in self.foreign else NUMBER
            return {"location": "US-CENTRAL1", "projectNumber": owner}
        if path.endswith("/consumerQuotaMetrics/compute.googleapis.com/n2_cpus"):
            self.require("serviceusage", "serviceusage.quotas.get")
            buckets = [{"effectiveLimit": str(self.n2_cpus)}]
            return {"consumerQuotaLimits": [{"quotaBuckets": buckets}]}
        if found := re.fullmatch(r"/v3/projects/(.+):getIamPolicy", path):
            self.require("cloudresourcemanager", "resourcemanager.projects.getIamPolicy", found[1])
            return self._policy(found[1])
        if found := re.fullmatch(r"/storage/v1/b/([^/]+)/iam", path):
            self.require("storage", "storage.buckets.getIamPolicy", f"gs://{found[1]}")
            return self._policy(f"gs://{found[1]}")
        if path == "/v1/iam:troubleshoot":
            if not payer:  # As after `gcloud auth login --update-adc`.
                raise RefusalError(403, "End user credentials are not supported by this API.")
            return {"access": self._troubleshoot(**body["accessTuple"])}
        return None

    def _policy(self, resource):
        given = (binding for binding in self.bindings if binding[2] == resource)
        return {"bindings": [{"role": f"roles/{role}", "members": [who]} for who, role, _ in given]}

    def _held(self, permissions, resource):
        return {"permissions": [p for p in permissions if self.allows(CALLER, p, resource)]}

    def _troubleshoot(self, principal, permission, fullResourceName):
        self.require("policytroubleshooter")
        if not self.allows(CALLER, "resourcemanager.projects.getIamPolicy"):
            return "UNKNOWN_INFO_DENIED"
        resource = fullResourceName.replace("//storage.googleapis.com/projects/_/buckets/", "gs://")
        resource = resource.removeprefix("//cloudresourcemanager.googleapis.com/projects/")
        resource = resource.removeprefix("//artifactregistry.googleapis.com/")
        allowed = self.allows(f"serviceAccount:{principal}", permission, resource)
        if allowed:
            return "GRANTED"
        return "NOT_GRANTED" if self.reviews_organisation else "UNKNOWN_INFO_DENIED"
