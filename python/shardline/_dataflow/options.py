"""Beam's pipeline options for `shardline pack`: the user's flags, and defaults for the rest."""

import contextlib
import io
import logging
import os
import re
from typing import Any

from apache_beam.options.pipeline_options import (
    GoogleCloudOptions,
    PipelineOptions,
    StandardOptions,
    TestOptions,
    WorkerOptions,
)

from shardline import _engine
from shardline._base import escapes
from shardline._base.errors import UsageError
from shardline._cloud.connection import STAND_IN
from shardline._dataflow.service import TEMP_FOLDER, job_name

# 32 processes: enough to use a new bucket's reads on photos that take 8 ms each.
_MACHINES = 8
_MACHINE_TYPE = "n2-standard-4"
_LIMIT = "max_workflow_runtime_walltime_seconds="


def pipeline_options(
    request: dict[str, Any], pack: dict[str, Any], work: str = "pack"
) -> PipelineOptions:
    """`request` and `pack` are the job description's "beam" and "options"."""
    flags = [escapes.unescape(flag) for flag in request["flags"]]
    named = _parse(flags).view_as(StandardOptions).runner
    on_dataflow = request["runner"] == "dataflow"
    if named and ("dataflow" in named.lower()) != on_dataflow:
        other = "beam" if on_dataflow else "dataflow"
        raise UsageError(f"Beam's --runner={named} goes with Shardline's --runner {other}")

    # Of two flags with one name Beam takes the later, so defaults go first.
    defaults = [f"--{key}={request[key]}" for key in ("project", "region") if request[key]]
    if on_dataflow:
        name = job_name(escapes.unescape(pack["dataset"]), work)
        defaults += ["--runner=DataflowRunner", f"--job_name={name}"]
        if stand_in := os.environ.get(STAND_IN):
            defaults += [f"--dataflow_endpoint={stand_in}", "--no_auth"]
    elif not named:
        # Beam's own default downloads Prism, and falls back to something else in silence.
        processes = _engine.native().steps.usable_cores()
        defaults += [
            "--runner=FnApiRunner",
            "--direct_running_mode=multi_processing",
            f"--direct_num_workers={processes}",
        ]
    options = PipelineOptions(defaults + flags)
    if on_dataflow or not named:  # A job server may have options that the SDK does not know.
        _refuse_unknown_flags(options, flags)
    if on_dataflow:
        _complete_for_dataflow(options, pack)
        if not time_limit_of(options):
            cloud, limit = options.view_as(GoogleCloudOptions), round(request["time_limit"])
            cloud.dataflow_service_options = [
                *(cloud.dataflow_service_options or ()),
                f"{_LIMIT}{limit}",
            ]
    return options


def time_limit_of(options: PipelineOptions) -> int:
    """In seconds, or 0."""
    given = " ".join(options.view_as(GoogleCloudOptions).dataflow_service_options or ())
    return int(found[1]) if (found := re.search(rf"{_LIMIT}(\d+)", given)) else 0


def vcpus_of(machine_type: str) -> int:
    """0 if its name does not say."""
    return int(found[1]) if (found := re.search(r"-(\d+)\b", machine_type)) else 0


def _parse(flags: list[str]) -> PipelineOptions:
    """For one bad value, argparse would print every option that Beam has, and exit."""
    with contextlib.redirect_stderr(io.StringIO()) as complaint:
        try:
            options = PipelineOptions(flags)
            options.get_all_options()
        except SystemExit as stop:
            if not stop.code:  # --help
                raise
            cause = complaint.getvalue().rpartition("error: ")[2].strip()
            raise UsageError(f"after --, {cause}") from None
    return options


def _refuse_unknown_flags(options: PipelineOptions, flags: list[str]) -> None:
    """Beam would only warn, and `-- --dry-run` would start a job."""
    logging.disable(logging.WARNING)
    try:
        given = options.get_all_options(retain_unknown_options=True)
        unknown = given.keys() - options.get_all_options().keys()
    finally:
        logging.disable(logging.NOTSET)
    # Beam spells its own with _, yet reports --dry-run above as its dry_run.
    unknown |= {name[1] for flag in flags if (name := re.match(r"--(\w+-[\w-]*)", flag))}
    if unknown:
        raise UsageError(f"Beam has no option --{min(unknown)}. Shardline's flags go before the --")


def _complete_for_dataflow(options: PipelineOptions, pack: dict[str, Any]) -> None:
    cloud = options.view_as(GoogleCloudOptions)
    if not cloud.project or not cloud.region:
        raise UsageError("--runner dataflow needs --project and --region")
    if not re.fullmatch(r"[a-z]+(-[a-z]+)+\d+", cloud.region):
        raise UsageError(f"--region {cloud.region}: expected a region, such as us-central1")
    for name in ("temp_location", "staging_location"):
        # Beam would put a bucket of its own making in its place.
        if (location := getattr(cloud, name)) and not re.match(r"gs://[\w.-]+/", location):
            raise UsageError(f"--{name}={location}: expected gs://BUCKET/FOLDER")
    cloud.temp_location = cloud.temp_location or cloud.staging_location or _temp_location(pack)

    workers = options.view_as(WorkerOptions)
    workers.max_num_workers = workers.max_num_workers or max(_MACHINES, workers.num_workers or 0)
    if "enable_prime" not in (cloud.dataflow_service_options or []):
        workers.machine_type = workers.machine_type or _MACHINE_TYPE
    if pack["dry_run"]:
        cloud.no_auth = True
        options.view_as(TestOptions).dry_run = True


def _temp_location(pack: dict[str, Any]) -> str:
    bucket = "/".join(pack["dataset"].split("/")[:3])
    sources = pack["source"] if isinstance(pack["source"], list) else [pack["source"]]
    places = [*sources, pack["dataset"], pack["validation"], pack["test"]]
    if bucket in (place.rstrip("/") for place in places):
        raise UsageError(
            f"Dataflow needs a folder for its own files, and all of {bucket} is the source or the "
            "dataset. Name one elsewhere, by adding: -- --temp_location=gs://BUCKET/FOLDER"
        )
    return f"{bucket}/{TEMP_FOLDER}"
