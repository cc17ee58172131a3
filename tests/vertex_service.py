"""A stand-in for Vertex AI's job service and Model Registry, and Dataflow's list of jobs.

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
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.log = folder / "replicas.log"
        self.jobs, self.models, self.dataflow_jobs = [], [], []
        self.denied = set()  # Permissions.
        self.next_create = None  # A (status, message) to refuse it with, or LOST_REPLY.
        self.on_poll = lambda: None  # Called before a job or Dataflow's list is read.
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
        return {"name": f"{name}/operations/1", "done": True, "response": response}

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
        service, url = self.server, urlsplit(self.path)
        if url.path == f"/v1/{PARENT}/customJobs":
            return self._reply({"customJobs": self._filtered(service.jobs)})
        if url.path == f"/v1/{PARENT}/models":
            latest = {model["name"]: model for model in service.models}
            return self._reply({"models": self._filtered(latest.values())})
        if url.path == f"/v1b3/{PARENT}/jobs":
            service.on_poll()
            return self._reply({"jobs": service.dataflow_jobs})
        if job := self._job(url.path):
            service.on_poll()
            return self._reply(job)
        return self._refuse(404, "The CustomJob does not exist.")

    def do_POST(self):
        service, path = self.server, urlsplit(self.path).path
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if path == "/v3/projects/demo:testIamPermissions":
            return self._reply(
                {"permissions": [*{*json.loads(body)["permissions"]} - service.denied]}
            )
        if path == f"/v1/{PARENT}/models:upload":
            return self._reply(service.upload(json.loads(body)))
        if path == f"/v1/{PARENT}/customJobs":
            fault, service.next_create = service.next_create, None
            if isinstance(fault, tuple):
                return self._refuse(*fault)
            job = service.create(body)
            return None if fault == LOST_REPLY else self._reply(job)
        if job := self._job(path.removesuffix(":cancel")):
            job["state"] = "JOB_STATE_CANCELLED"
            return self._reply({})
        return self._refuse(404, "Not found.")

    def log_message(self, *_):
        pass

    def _job(self, path):
        return next((job for job in self.server.jobs if path == f"/v1/{job['name']}"), None)

    def _filtered(self, resources):
        (text,) = parse_qs(urlsplit(self.path).query)["filter"]
        key, value = re.fullmatch(r"labels\.([\w-]+)=(\w+)", text).groups()
        return [resource for resource in resources if resource["labels"].get(key) == value]

    def _refuse(self, status, message):
        self._reply({"error": {"code": status, "message": message}}, status)

    def _reply(self, value, status=200):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
