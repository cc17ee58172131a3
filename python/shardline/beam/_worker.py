"""The engine's steps as a worker process runs them.

A failure that would only happen again is returned as a `Failure`, since Beam retries whatever is
raised. It flows to the end of the pipeline, and the steps on the way do nothing.
"""

import functools
import json
import os
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

from apache_beam import Pipeline
from apache_beam.options.pipeline_options import (
    DebugOptions,
    DirectOptions,
    PortableOptions,
    WorkerOptions,
)

from shardline import _engine
from shardline._base.errors import ShardlineError, UsageError
from shardline._cloud import buckets

_Arguments = ParamSpec("_Arguments")
_Value = TypeVar("_Value")

# The launcher's settings that hold on its workers too.
_FORWARDED = (*buckets.SETTINGS, "STORAGE_EMULATOR_HOST")


@dataclass(frozen=True)
class Failure:
    message: str
    usage: bool
    suggestions: Sequence[Mapping[str, Any]] = ()

    @staticmethod
    def of(error: ShardlineError) -> "Failure":
        return Failure(str(error), isinstance(error, UsageError), error.suggestions)

    def error(self) -> ShardlineError:
        kind = UsageError if self.usage else ShardlineError
        return kind.from_json({"error": self.message, "suggestions": self.suggestions})


@dataclass(frozen=True)
class Report:
    json: dict[str, Any]
    text: str
    notes: list[str]


@dataclass(frozen=True)
class EncodedPlan:
    id: str  # Tells one run's plan from another's without comparing them.
    encoded: bytes
    notes: list[str]


@dataclass(frozen=True)
class WorkerPool:
    """How many processes a pipeline may have, and each one's share of cores and of the bucket."""

    machines: int = 1  # At most.
    processes_per_machine: int | None = 1  # None for one a core.

    def processes(self, cores: int) -> int:
        return self.machines * (self.processes_per_machine or cores)

    def threads_per_process(self, cores: int) -> int:
        return max(1, cores // (self.processes_per_machine or cores))


def worker_pool_of(pipeline: Pipeline) -> WorkerPool:
    options = pipeline.options
    if "Dataflow" in type(pipeline.runner).__name__:
        machines = options.view_as(WorkerOptions).max_num_workers
        if not machines:
            raise UsageError(
                "set the pipeline option --max_num_workers: workers divide the bucket's reads "
                "among as many as there may be"
            )
        single = options.view_as(DebugOptions).lookup_experiment("no_use_multiple_sdk_containers")
        return WorkerPool(machines, 1 if single else None)
    direct = options.view_as(DirectOptions)
    if direct.direct_running_mode == "multi_processing":
        return WorkerPool(1, direct.direct_num_workers or os.cpu_count())
    machines = options.view_as(WorkerOptions).max_num_workers or 1
    return WorkerPool(
        machines, int(options.view_as(PortableOptions).sdk_worker_parallelism) or None
    )


@dataclass(frozen=True)
class Settings:
    """All that travels in the job's graph."""

    options: str  # JSON, as the engine reads it.
    pool: WorkerPool
    max_reads_per_second: float
    environment: tuple[tuple[str, str], ...]


def forwarded_environment() -> tuple[tuple[str, str], ...]:
    return tuple((name, os.environ[name]) for name in _FORWARDED if name in os.environ)


def failure_as_value(step: Callable[_Arguments, _Value]) -> Callable[_Arguments, _Value | Failure]:
    @functools.wraps(step)
    def guarded(*arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Value | Failure:
        try:
            return step(*arguments, **named)
        except ShardlineError as error:
            return Failure.of(error)

    return guarded


class Worker:
    def __init__(self, settings: Settings) -> None:
        os.environ.update(settings.environment)
        self._steps = _engine.native().steps
        self._options = settings.options
        cores = self._steps.usable_cores()
        self._processes = settings.pool.processes(cores)
        asked_for = json.loads(settings.options)["threads"]
        self._threads = asked_for or settings.pool.threads_per_process(cores)
        self._storage = self._steps.Storage.open(settings.max_reads_per_second / self._processes)
        self._lock = threading.Lock()
        self._planned: dict[str, Any] = {}
        self._failures: dict[str, Failure] = {}

    def survey(self) -> Iterator[bytes | str | Failure]:
        """The source's parts, then its overview or a failure."""
        try:
            source = self._storage.open_source(self._options, max(8, 2 * self._processes))
            yield from iter(source.next_part, None)
            # Every attempt at the plan gets this name, so a late one cannot undo the job's work.
            yield json.dumps(json.loads(source.overview()) | {"job": uuid.uuid4().hex})
        except ShardlineError as error:
            yield Failure.of(error)

    def list_part(self, part: bytes) -> Iterator[bytes | str | Failure]:
        """Batches of entries, then their summary or a failure."""
        try:
            listing = self._steps.PartListing(self._storage, part, self._options)
            yield from iter(listing.next, None)
            yield listing.summary()
        except ShardlineError as error:
            yield Failure.of(error)

    @failure_as_value
    def plan(self, layout: str, summary: str) -> EncodedPlan | Report:
        """A claimed plan, or the report when there is nothing to write."""
        encoded, report = self._storage.plan(self._options, layout, summary)
        understood = json.loads(layout)
        notes = [understood["announcement"], *understood["notes"]]
        return EncodedPlan(uuid.uuid4().hex, encoded, notes) if encoded else _report(report, notes)

    def shard_count(self, plan: EncodedPlan) -> int:
        return int(self._steps_of(plan).shard_count)

    def assign(self, plan: EncodedPlan, batch: bytes) -> list[tuple[int, bytes]]:
        return list(self._steps_of(plan).assign(batch))

    def write(self, plan: EncodedPlan, shard: int, batch: bytes) -> tuple[int, int, int] | Failure:
        """The shard's records, rejections and bytes. After one failure, no more are tried."""
        if plan.id in self._failures:
            return self._failures[plan.id]
        try:
            records, rejections, size = self._steps_of(plan).write(shard, batch)
        except ShardlineError as error:
            return self._failures.setdefault(plan.id, Failure.of(error))
        return records, rejections, size

    @failure_as_value
    def commit(self, plan: EncodedPlan) -> Report:
        return _report(self._steps_of(plan).commit(), plan.notes)

    def put_once(self, path: str, text: str) -> None:
        self._storage.put_once(os.fsencode(path), text)

    def _steps_of(self, plan: EncodedPlan) -> Any:
        with self._lock:
            if plan.id not in self._planned:
                planned = self._steps.Planned(self._storage, plan.encoded, self._threads)
                self._planned = {plan.id: planned}
            return self._planned[plan.id]


_making_worker = threading.Lock()
_cached_worker = functools.lru_cache(maxsize=8)(Worker)


def worker_for(settings: Settings) -> Worker:
    """The process's one, so that its tasks share connections, threads and a read budget."""
    with _making_worker:
        return _cached_worker(settings)


def _report(encoded: str, earlier_notes: list[str]) -> Report:
    report = json.loads(encoded)
    return Report(report["json"], report["text"], earlier_notes + report["notes"])
