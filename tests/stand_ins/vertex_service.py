"""A stand-in for Vertex AI's job service and Model Registry, in a project with Dataflow.

With `execute` set it starts each replica's command as a process, with Vertex AI's variables.
Otherwise a job stays as it is until the test calls `end`.
"""

import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from google.cloud.aiplatform_v1 import CustomJob

from cloud_project import Project, RefusalError
from dataflow_service import Dataflow

PARENT = "projects/demo/locations/us-central1"
LOST_REPLY = "lost reply"


def free_address():
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{spare.getsockname()[1]}"


def expand(argument, environment):
    """As the service treats $(NAME) and $$."""
    return re.sub(
        r"\$\$|\$\((\w+)\)", lambda m: environment.get(m[1], m[0]) if m[1] else "$", argument
    )


def replicas_of(spec):
    """Each replica's container, and the variables that Vertex AI gives it."""
    base = spec["baseOutputDirectory"]["outputUriPrefix"]
    shared = {
        "AIP_MODEL_DIR": f"{base}/model/",
        "AIP_CHECKPOINT_DIR": f"{base}/checkpoints/",
        "AIP_TENSORBOARD_LOG_DIR": f"{base}/logs/",
        "CLOUD_ML_PROJECT_ID": "1234",
    }
    pools = dict(zip(("master", "worker"), spec["workerPoolSpecs"], strict=False))
    cluster = {r: [free_address() for _ in range(int(p["replicaCount"]))] for r, p in pools.items()}
    for role, pool in pools.items():
        for index in range(len(cluster[role])):
            container = pool["containerSpec"]
            variables = shared | {v["name"]: v["value"] for v in container["env"]}
            if len(pools) > 1:
                task = {"type": role, "index": index}
                config = {"cluster": cluster, "task": task, "environment": "cloud", "job": {}}
                variables["TF_CONFIG"] = json.dumps(config)
            yield container, variables


class VertexService(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://localhost:{self.server_port}"  # Beam speaks REST to that name alone.
        self.log = folder / "replicas.log"
        self.project = Project()
        self.dataflow = Dataflow(self.project)
        self.jobs, self.models, self.operations = [], [], {}
        self.next_create = None  # A (status, message) to refuse it with, or LOST_REPLY.
        self.on_poll = lambda: None  # Called before a job is read.
        self.execute = False
        self.python_folder = Path(sys.executable).parent  # Stands for the image.
        self.preempt_when = None  # Once this returns true, the replicas are killed, once.
        self._processes = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._kill()
        self.shutdown()
        self.server_close()

    def end(self, state, message=""):
        self.jobs[-1].update(state=f"JOB_STATE_{state}", error={"message": message})

    def create(self, body):
        job = json.loads(CustomJob.to_json(CustomJob.from_json(body), use_integers_for_enums=False))
        self.project.require_quota(job["jobSpec"])
        number = len(self.jobs) + 1
        job.update(
            name=f"{PARENT}/customJobs/{number}",
            state="JOB_STATE_PENDING",
            createTime=f"2026-01-01T00:00:{number:02}Z",
        )
        self.jobs.append(job)
        if self.execute:
            threading.Thread(target=self._run, args=(job,), daemon=True).start()
        return job

    def upload(self, request):
        name = request.get("parentModel") or f"{PARENT}/models/{len(self.models) + 1}"
        version = str(1 + sum(model["name"] == name for model in self.models))
        self.models.append(request["model"] | {"name": name, "versionId": version})
        kind = "type.googleapis.com/google.cloud.aiplatform.v1.UploadModelResponse"
        response = {"@type": kind, "model": name, "modelVersionId": version}
        operation = {"name": f"{name}/operations/{version}"}
        done = operation | {"done": True, "response": response}
        self.operations[f"/v1/{operation['name']}"] = iter([operation, operation, done])
        return operation

    def _run(self, job):
        job["state"] = "JOB_STATE_RUNNING"
        status = self._attempt(job["jobSpec"])
        if status is None and job["jobSpec"]["scheduling"]["strategy"] == "SPOT":
            status = self._attempt(job["jobSpec"])
        if status == 0:
            self.end("SUCCEEDED")
        else:
            self.end("FAILED", f"A replica exited with a non-zero status of {status}.")

    def _attempt(self, spec):
        """The first failure's exit status, or else the chief's. None after a preemption."""
        self._processes = [self._start(*replica) for replica in replicas_of(spec)]
        try:
            while self._processes[0].poll() is None:
                if failed := [p.returncode for p in self._processes if p.poll()]:
                    return failed[0]
                if self.preempt_when and self.preempt_when():
                    self.preempt_when = None
                    return None
                time.sleep(0.02)
            return self._processes[0].returncode
        finally:
            self._kill()

    def _start(self, container, variables):
        path = f"{self.python_folder}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | variables | {"PATH": path}
        command = [expand(word, variables) for word in container["command"] + container["args"]]
        with self.log.open("ab") as log:
            return subprocess.Popen(command, env=environment, cwd="/", stdout=log, stderr=log)

    def _kill(self):
        for process in self._processes:
            process.kill()
            process.wait()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, service = urlsplit(self.path), self.server
        query, text = parse_qs(url.query), self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = json.loads(text or "{}")
        try:
            answer = service.project.answer(
                url.path, query, body, self.headers["x-goog-user-project"]
            )
            if answer is None:
                answer = service.dataflow.answer(self.command, url.path, query, body)
            if answer is None:
                answer = self._vertex(url.path, query, text)
        except RefusalError as refusal:
            status, message = refusal.args
            return self._reply({"error": {"code": status, "message": message}}, status)
        return None if answer == LOST_REPLY else self._reply(answer)

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass

    def _vertex(self, path, query, text):
        service = self.server
        service.project.require("aiplatform", "aiplatform.customJobs.get")
        if path in service.operations:
            return next(service.operations[path])
        if path == f"/v1/{PARENT}/models:upload":
            return service.upload(json.loads(text))
        if path == f"/v1/{PARENT}/models":
            latest = {model["name"]: model for model in service.models}
            return {"models": self._filtered(latest.values(), query)}
        if path.endswith("/customJobs") and self.command == "GET":
            here = [job for job in service.jobs if f"/v1/{job['name']}".startswith(path)]
            return {"customJobs": self._filtered(here, query)}
        if path == f"/v1/{PARENT}/customJobs":
            fault, service.next_create = service.next_create, None
            if isinstance(fault, tuple):
                raise RefusalError(*fault)
            job = service.create(text)
            return fault or job
        for job in service.jobs:
            if path == f"/v1/{job['name']}:cancel":
                job["state"] = "JOB_STATE_CANCELLED"
                return {}
            if path == f"/v1/{job['name']}":
                service.on_poll()
                return job
        raise RefusalError(404, "The CustomJob does not exist.")

    def _filtered(self, resources, query):
        key, value = re.fullmatch(r'labels\.([\w-]+)="(\w+)"', query["filter"][0]).groups()
        return [resource for resource in resources if resource["labels"].get(key) == value]

    def _reply(self, value, status=200):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
