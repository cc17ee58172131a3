"""The CustomJob, in the API's JSON form."""

from typing import Any

from shardline._cloud import digest
from shardline._vertex.plan import VertexPlan
from shardline._vertex.spec import job_spec
from shardline._vertex.spec.container import replica_spec

OUTPUT_LABEL = "shardline-output"  # Finds the jobs that write to one OUTPUT.
WORK_LABEL = "shardline-work"  # The same for jobs that would train the same model.


def custom_job(plan: VertexPlan, staging: str | None) -> dict[str, Any]:
    machine, vertex = plan.machine, plan.vertex
    pool = {
        "machineSpec": _machine_spec(plan) | _reservation(vertex.reservation),
        "containerSpec": replica_spec(plan, staging),
    }
    if machine.boot_disk:
        pool["diskSpec"] = {"bootDiskType": machine.boot_disk, "bootDiskSizeGb": 100}
    # The first pool is the chief alone. A TPU slice is one replica, however many hosts it has.
    counts = [1, machine.workers - 1] if machine.workers > 1 else [1]
    spec: dict[str, Any] = {
        "workerPoolSpecs": [pool | {"replicaCount": count} for count in counts],
        # The same folder for every attempt, so that each finds the last one's checkpoints.
        "baseOutputDirectory": {"outputUriPrefix": plan.output},
        "scheduling": _scheduling(plan),
    }
    if vertex.service_account:
        spec["serviceAccount"] = vertex.service_account
    job = {
        "displayName": display_name(plan.output),
        "labels": vertex.label | {OUTPUT_LABEL: digest(plan.output)},
        "jobSpec": spec,
    }
    return job_spec.merge(job, job_spec.read(vertex.job_spec)) if vertex.job_spec else job


def display_name(output: str) -> str:
    return f"shardline {output.removeprefix('gs://')[-100:]}"


def _machine_spec(plan: VertexPlan) -> dict[str, Any]:
    machine = plan.machine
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


def _scheduling(plan: VertexPlan) -> dict[str, Any]:
    strategy = "FLEX_START" if plan.vertex.flex_start else "STANDARD"
    scheduling: dict[str, Any] = {"strategy": "SPOT" if plan.vertex.spot else strategy}
    if plan.machine.workers > 1 or (plan.machine.pod and plan.on_jax):
        # A worker cannot rejoin the others' collectives.
        scheduling["restartJobOnWorkerRestart"] = True
    if plan.vertex.time_limit:
        scheduling["timeout"] = f"{round(plan.vertex.time_limit)}s"
    return scheduling
