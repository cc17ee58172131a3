"""The CustomJob, in the API's JSON form."""

from typing import Any

from shardline.cloud.jobs import digest
from shardline.vertex.request import Machine, Request
from shardline.vertex.spec import job_spec
from shardline.vertex.spec.container import replica_spec

OUTPUT_LABEL = "shardline-output"  # Finds the jobs that write to one OUTPUT.
WORK_LABEL = "shardline-work"  # The same for jobs that would train the same model.


def custom_job(request: Request, staging: str | None) -> dict[str, Any]:
    machine, cloud = request.machine, request.cloud
    pool = {
        "machineSpec": _machine_spec(machine) | _reservation(cloud.reservation),
        "containerSpec": replica_spec(request, staging),
    }
    if machine.boot_disk:
        pool["diskSpec"] = {"bootDiskType": machine.boot_disk, "bootDiskSizeGb": 100}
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
    job = {
        "displayName": display_name(request.output),
        "labels": cloud.labels | {OUTPUT_LABEL: digest(request.output)},
        "jobSpec": spec,
    }
    return job_spec.merge(job, job_spec.read(cloud.job_spec)) if cloud.job_spec else job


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


def _reservation(name: str) -> dict[str, Any]:
    affinity: dict[str, Any] = {"reservationAffinityType": "ANY_RESERVATION"}
    if name != "any":
        affinity = {
            "reservationAffinityType": "SPECIFIC_RESERVATION",
            "key": "compute.googleapis.com/reservation-name",
            "values": [name],
        }
    return {"reservationAffinity": affinity} if name else {}


def _scheduling(request: Request) -> dict[str, Any]:
    strategy = "FLEX_START" if request.cloud.flex_start else "STANDARD"
    scheduling: dict[str, Any] = {"strategy": "SPOT" if request.cloud.spot else strategy}
    if request.machine.workers > 1 or (request.machine.pod and request.on_jax):
        # A worker cannot rejoin the others' collectives.
        scheduling["restartJobOnWorkerRestart"] = True
    if request.cloud.time_limit:
        scheduling["timeout"] = f"{request.cloud.time_limit}s"
    return scheduling
