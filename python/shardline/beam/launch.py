"""`shardline pack --runner beam|dataflow`."""

import json
import logging
import os
import re
import sys
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    GoogleCloudOptions,
    PipelineOptions,
    PortableOptions,
)

from shardline import _engine
from shardline._base import escapes
from shardline.beam.logs import beam_log, first_cause, stderr_to
from shardline.beam.on_dataflow import Launch, join, places_read_by
from shardline.beam.options import pipeline_options
from shardline.beam.transform import DEFAULT_READS_PER_SECOND, RaiseFailure, Steps
from shardline.beam.watchdog import run_watched
from shardline.beam.wheel import ship
from shardline.beam.worker import Failure, Report
from shardline.cloud.dataflow import DataflowJob, with_remedy
from shardline.errors import ShardlineError, UsageError
from shardline.job import Result

_RESUME = "Finished shards are kept: run the same command to resume"


def run(description: dict[str, Any]) -> Result:
    def spelled_out(answer: dict[str, Any]) -> Any:
        if "suggestions" not in answer or not description.get("typed"):
            return answer, ""
        typed = json.dumps(description["typed"])
        return json.loads(_engine.native().spell_out(typed, json.dumps(answer)))

    try:
        result = _launch(description)
    except ShardlineError as error:
        failure, commands = spelled_out(error.to_json())
        if not commands:
            raise
        raise error.from_json(failure | {"error": f"{error}\n{commands}"}) from None
    report, commands = spelled_out(result.json)
    if commands:
        _say(commands)
    return result._replace(json=report)


def _launch(description: dict[str, Any]) -> Result:
    request, pack = description["beam"], description["options"]
    with beam_log() as log, tempfile.TemporaryDirectory(prefix="shardline-") as scratch:
        options = pipeline_options(request, pack)
        launch = None
        if request["runner"] == "dataflow":
            launch = Launch(options, request, escapes.unescape(pack["dataset"]))
            if not pack["dry_run"] and (running := launch.running()):
                return _joined(running, request, pack)
        pipeline = new_pipeline(options)
        if launch:
            launch.check(places_read_by(pack), pack["dry_run"])
        wheel = ship_if_needed(pipeline.options, request)

        folder = options.view_as(GoogleCloudOptions).temp_location or scratch
        outcome_path = f"{folder.rstrip('/')}/outcome-{uuid.uuid4().hex}.json"
        reads = request["max_reads_per_second"]
        reads = DEFAULT_READS_PER_SECOND if reads is None else reads
        awaited = request["runner"] == "beam" or (request["wait"] and not pack["dry_run"])
        steps = Steps(json.dumps(pack), reads, outcome_path if awaited else None)
        outcome = pipeline | "Pack" >> steps
        if not launch:
            return _await_report(lambda: run_to_end(pipeline, log), outcome_path, log)

        _ = outcome | RaiseFailure()  # So that the console shows a failed job as one.
        result = submit(pipeline) if pack["dry_run"] else submit_once(pipeline, launch)
        if isinstance(result, DataflowJob):
            return _joined(result, request, pack)
        job = describe_job(pipeline, result) | {"dataset": pack["dataset"], "wheel": wheel}
        if not job["id"]:
            return _translation(pipeline, job)
        started = f"Dataflow is running {job['name']}: {job['console']}\n"
        if not awaited:
            return Result(job, started)
        _say(f"{started}Ctrl-C stops waiting, and leaves the job running.")
        report = _await_report(result.wait_until_finish, outcome_path, log)
        return Result(report.json | {"job": job}, report.text)


def _joined(job: DataflowJob, request: dict[str, Any], pack: dict[str, Any]) -> Result:
    said = f"Dataflow is already packing {pack['dataset']}: {job.console}\n"
    if not request["wait"]:
        return Result(job.to_json() | {"dataset": pack["dataset"]}, said)
    _say(said.rstrip())
    join(job)
    # On a finished dataset this only reports, or says that the job had other options.
    outcome = _engine.run_command("pack", pack | {"overwrite": False})
    return Result(outcome.json | {"job": job.to_json()}, f"Dataset: {pack['dataset']}\n")


def new_pipeline(options: PipelineOptions) -> beam.Pipeline:
    try:
        return beam.Pipeline(options=options)
    except ValueError as error:
        raise UsageError(" ".join(str(error).split())) from error


def _say(message: str) -> None:
    print(message, file=sys.stderr)


def ship_if_needed(options: PipelineOptions, request: dict[str, Any]) -> str | None:
    """Returns the wheel's name."""
    given = escapes.unescape(request["wheel"])
    portable = options.view_as(PortableOptions)
    default_environment = "DOCKER" if portable.job_endpoint else None
    in_containers = (portable.environment_type or default_environment) == "DOCKER"
    if given == "none" or not (given or in_containers or request["runner"] == "dataflow"):
        return None
    return ship(options, given or None).name


def run_to_end(pipeline: beam.Pipeline, log: Path, work: str = "Packing") -> None:
    runner = type(pipeline.runner).__name__
    _say(f"{work} on Beam's {runner}")
    with stderr_to(log):
        if runner == "FnApiRunner":
            run_watched(pipeline.run)
        else:
            pipeline.run().wait_until_finish()


def submit(pipeline: beam.Pipeline) -> Any:
    try:
        return pipeline.run()
    except Exception as error:  # Google's clients share no base class.
        raise ShardlineError(
            f"the Dataflow job was not started: {_last_line(error)}. docs/cloud/setup.md lists the "
            "APIs and roles that it needs"
        ) from error


def submit_once(pipeline: beam.Pipeline, launch: Launch) -> Any:
    """Beam's result, or the job of a launcher that was quicker or whose reply was lost."""
    launch.record()
    try:
        return submit(pipeline)
    except ShardlineError:
        if running := launch.running():
            return running
        raise


def describe_job(pipeline: beam.Pipeline, result: Any) -> dict[str, Any]:
    cloud = pipeline.options.view_as(GoogleCloudOptions)
    name = pipeline.runner.job.proto.name
    job = {"name": name, "project": cloud.project, "region": cloud.region, "id": None}
    if getattr(result, "has_job", False):
        job |= DataflowJob(name, cloud.project, cloud.region, result.job_id()).to_json()
    return job


def _translation(pipeline: beam.Pipeline, job: dict[str, Any]) -> Result:
    translated = pipeline.runner.job
    size = translated.proto_pipeline.ByteSize() + len(translated.json())
    workers = pipeline.options.get_all_options()
    job |= {key: workers[key] for key in ("max_num_workers", "machine_type", "temp_location")}
    text = (
        "Dry run: Beam translated the job for Dataflow, and it was not started.\n"
        f"  project     {job['project']}, in {job['region']}\n"
        f"  workers     up to {job['max_num_workers']} of {job['machine_type'] or 'any type'}\n"
        f"  wheel       {job['wheel'] or 'none'}\n"
        f"  request     {size:,} bytes\n"
    )
    return Result(job | {"dry_run": True, "request_bytes": size}, text)


def _await_report(wait: Callable[[], object], outcome_path: str, log: Path) -> Result:
    crash = None
    try:
        wait()
    except Exception as error:  # Each runner has its own, and puts the worker's in its text.
        logging.exception("The pipeline failed")
        crash = error
    text = _engine.native().steps.Storage.open(0).take(os.fsencode(outcome_path))
    if text is None and crash:
        raise explain(crash, log) from crash
    if text is None:
        raise ShardlineError(
            f"the pipeline ended, but its report is not at {outcome_path}. If the workers are on "
            "other machines, give a folder that they share with this one: -- --temp_location=..."
        )
    outcome = json.loads(text)
    if "message" in outcome:
        raise Failure(**outcome).error()
    report = Report(**outcome)
    for note in report.notes:
        _say(note)
    return Result(report.json, report.text)


def explain(crash: Exception, log: Path) -> ShardlineError:
    ours = re.findall(r"(?:Retryable|Shardline)Error: (.+)", f"{type(crash).__name__}: {crash}")
    if ours:
        return ShardlineError(f"{ours[-1].partition(' [while running')[0]}. {_RESUME}")
    cause = with_remedy(first_cause(log) or _last_line(crash))
    return ShardlineError(f"the pipeline failed: {cause}. See {log}. {_RESUME}")


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2].rstrip(".") or type(error).__name__
