"""`shardline pack --runner beam|dataflow`."""

import functools
import json
import logging
import os
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions

from shardline import _engine
from shardline._base import escapes
from shardline._base.console import say
from shardline._base.errors import ShardlineError
from shardline._base.waiting import Detail
from shardline._dataflow.logs import beam_log
from shardline._dataflow.on_dataflow import (
    Launch,
    await_result,
    describe_job,
    join,
    places_read_by,
    submit,
)
from shardline._dataflow.options import pipeline_options
from shardline._dataflow.running import explain, new_pipeline, run_to_end, ship_if_needed
from shardline._dataflow.service import DataflowJob
from shardline._engine import Outcome
from shardline._storage.folders import open_folder
from shardline.beam._transform import DEFAULT_READS_PER_SECOND, RaiseFailure, Steps
from shardline.beam._worker import Failure, Report


def run(description: dict[str, Any]) -> Outcome:
    try:
        return _launch(description)
    except ShardlineError as error:
        if not error.suggestions or not description.get("typed"):
            raise
        typed, failed = json.dumps(description["typed"]), json.dumps(error.to_json())
        failure, commands = json.loads(_engine.native().spell_out(typed, failed))
        if not commands:
            raise
        raise error.from_json(failure | {"error": f"{error}\n{commands}"}) from None


def _launch(description: dict[str, Any]) -> Outcome:
    request, pack = description["beam"], description["options"]
    dataset = escapes.unescape(pack["dataset"])
    progress = functools.partial(pack_progress, dataset)
    with beam_log() as log, tempfile.TemporaryDirectory(prefix="shardline-") as scratch:
        options = pipeline_options(request, pack)
        launch = None
        if request["runner"] == "dataflow":
            launch = Launch(options, request, dataset)
            if not pack["dry_run"] and (running := launch.running()):
                return _joined(running, request, pack, progress)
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
            return _await_report(
                lambda: run_to_end(pipeline, log, "Packing", progress), outcome_path, log
            )

        _ = outcome | RaiseFailure()  # So that the console shows a failed job as one.
        result = submit(pipeline) if pack["dry_run"] else launch.submit(pipeline)
        if isinstance(result, DataflowJob):
            return _joined(result, request, pack, progress)
        job = describe_job(pipeline, result) | {"dataset": pack["dataset"], "wheel": wheel}
        if not job["id"]:
            return _translation(pipeline, job)
        if not awaited:
            return Outcome(job, f"Dataflow is running {job['name']}: {job['console']}\n")
        report = _await_report(lambda: await_result(result, job, progress), outcome_path, log)
        return Outcome(report.json | {"job": job}, report.text)


def pack_progress(dataset: str) -> str | tuple[int, int]:
    """How far a pack on any runner is, as its dataset's folder shows."""
    folder = open_folder(dataset, outage=0)
    if folder.has("manifest.json"):  # Ours, or one that is yet to be overwritten.
        return ""
    if not (plan := folder.read_text("sources/plan.json")):
        return "starting, and listing the images"
    done = sum(name.endswith(".receipt.json") for name in (folder / "sources").names())
    return done, sum(split["shards"] for split in json.loads(plan)["splits"].values())


def _joined(
    job: DataflowJob, request: dict[str, Any], pack: dict[str, Any], progress: Detail
) -> Outcome:
    said = f"Dataflow is already packing {pack['dataset']}: {job.console}\n"
    if not request["wait"]:
        return Outcome(job.to_json() | {"dataset": pack["dataset"]}, said)
    say(said.rstrip())
    join(job, progress)
    # On a finished dataset this only reports, or says that the job had other options.
    outcome = _engine.run_command("pack", pack | {"overwrite": False})
    return Outcome(outcome.json | {"job": job.to_json()}, f"Dataset: {pack['dataset']}\n")


def _translation(pipeline: beam.Pipeline, job: dict[str, Any]) -> Outcome:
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
    return Outcome(job | {"dry_run": True, "request_bytes": size}, text)


def _await_report(wait: Callable[[], object], outcome_path: str, log: Path) -> Outcome:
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
        _say_lines(note)
    return Outcome(report.json, report.text)


def _say_lines(text: str) -> None:
    for line in text.splitlines():
        say(line)
