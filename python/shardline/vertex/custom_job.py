"""The CustomJob, in the API's JSON form."""

from typing import Any

from shardline.vertex.container import replica_spec
from shardline.vertex.request import Machine, Request, digest

OUTPUT_LABEL = "shardline-output"  # Finds the jobs that write to one OUTPUT.
WORK_LABEL = "shardline-work"  # The same for jobs that would train the same model.


def custom_job(request: Request, staging: str | None) -> dict[str, Any]:
    machine, cloud = request.machine, request.cloud
    pool = {"machineSpec": _machine_spec(machine), "containerSpec": replica_spec(request, staging)}
    # The first pool is the chief alone. A TPU slice is one replica, however many hosts it has.
    counts = [1, machine.workers - 1] if machine.workers > 1 else [1]
    spec: dict[str, Any] = {
        "workerPoolSpecs": [pool | {"replicaCount": count} for count in counts],
        # The same folder for every attempt, so that each finds the last one's checkpoints.
        "baseOutputDirectory": {"outputUriPrefix": request.output},
        "scheduling": _scheduling(request),
    }
    if cloud.service_account:
        spec["serviceAccount"] = cloud.service_account
    return {
        "displayName": display_name(request.output),
        "labels": cloud.labels | {OUTPUT_LABEL: digest(request.output)},
        "jobSpec": spec,
    }


def display_name(output: str) -> str:
    return f"shardline {output.removeprefix('gs://')[-100:]}"


def _machine_spec(machine: Machine) -> dict[str, Any]:
    spec = {
        "machineType": machine.machine_type,
        "acceleratorType": machine.accelerator_type,
        "acceleratorCount": machine.accelerator_count if machine.accelerator_type else None,
        "tpuTopology": machine.tpu_topology,
    }
    return {key: value for key, value in spec.items() if value}


def _scheduling(request: Request) -> dict[str, Any]:
    scheduling: dict[str, Any] = {"strategy": "SPOT" if request.cloud.spot else "STANDARD"}
    if request.machine.workers > 1 or (request.machine.pod and request.on_jax):
        # A worker cannot rejoin the others' collectives.
        scheduling["restartJobOnWorkerRestart"] = True
    if request.cloud.time_limit:
        scheduling["timeout"] = f"{request.cloud.time_limit}s"
    return scheduling
