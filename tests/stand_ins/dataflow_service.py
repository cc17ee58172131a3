"""A stand-in for Dataflow's API. It runs the graph that Beam staged, on FnApiRunner."""

import re

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from cloud_project import WORKERS, RefusalError

ACTIVE = ("JOB_STATE_PENDING", "JOB_STATE_RUNNING")


class Dataflow:
    def __init__(self, project):
        self.project = project
        self.jobs = []
        self.bucket = None  # Where jobs are staged. Without it, they stay pending.
        self.errors = []  # With these, a job fails.

    def staged(self, job):
        url = job["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"]
        return self.bucket.files(url.removeprefix(self.bucket / "").rpartition("/")[0])

    def answer(self, method, path, query, body):
        found = re.fullmatch(r"/v1b3/projects/\w+/locations/([\w-]+)/jobs(?:/(\d+)(/\w+)?)?", path)
        if not found:
            return None
        region, number, part = found.groups()
        self.project.require("dataflow", "dataflow.jobs.get")
        if not number and method == "POST":
            return self._create(region, body)
        if not number:
            jobs = [job for job in reversed(self.jobs) if job["location"] == region]
            return {
                "jobs": [j for j in jobs if "filter" not in query or j["currentState"] in ACTIVE]
            }
        job = self.jobs[int(number) - 1]
        if part == "/messages":
            error = {"messageImportance": "JOB_MESSAGE_ERROR", "time": "2026-01-01T00:00:00Z"}
            return {"jobMessages": [error | {"messageText": text} for text in self.errors]}
        if method == "PUT":
            job["currentState"] = "JOB_STATE_CANCELLED"
        elif self.bucket and job["currentState"] in ACTIVE:
            job["currentState"] = self._run(job)
        return {} if part else job

    def _create(self, region, job):
        account = job["environment"].get("serviceAccountEmail") or WORKERS.partition(":")[2]
        self.project.require("compute", "iam.serviceAccounts.actAs", account)
        for other in self.jobs:
            if other["name"] == job["name"] and other["currentState"] in ACTIVE:
                return other
        if len(job["name"]) > 63:
            raise RefusalError(400, "The name is too long.")
        job |= {"id": str(len(self.jobs) + 1), "location": region, "currentState": ACTIVE[0]}
        self.jobs.append(job)
        return job

    def _run(self, job):
        account = job["environment"].get("serviceAccountEmail")
        member = f"serviceAccount:{account}" if account else WORKERS
        needs = [("dataflow.workItems.lease", "demo"), ("storage.objects.delete", self.bucket.url)]
        if not all(self.project.allows(member, *need) for need in needs):
            self.errors = ["The workers may not do their work.", "Workflow failed."]
        if self.errors:
            return "JOB_STATE_FAILED"
        graph = beam_runner_api_pb2.Pipeline.FromString(self.staged(job)["pipeline.pb"])
        for environment in graph.components.environments.values():
            environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
        try:
            FnApiRunner().run_via_runner_api(graph, PipelineOptions([]))
        except Exception:
            self.errors = ["Traceback (most recent call last):", "Workflow failed."]
            return "JOB_STATE_FAILED"
        return "JOB_STATE_DONE"
