"""The pipeline: survey, list, plan, assign, write, commit."""

import dataclasses
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.pvalue import AsSingleton, TaggedOutput

from shardline import _engine
from shardline._base import escapes
from shardline._base.errors import UsageError
from shardline.beam._worker import (
    EncodedPlan,
    Failure,
    Report,
    Settings,
    Worker,
    failure_as_value,
    forwarded_environment,
    worker_for,
    worker_pool_of,
)

# A new bucket serves about 5,000; the rest is left to its other users.
DEFAULT_READS_PER_SECOND = 4000

_Decision = EncodedPlan | Report | Failure


class Pack(beam.PTransform):
    """Packs a source, or a list of them, as `shardline.pack` does and with the same options.

        report = pipeline | Pack("gs://photos/raw", "gs://photos/ds", resize=256)

    The output has one element, what `pack --json` prints, once the dataset is complete. Applied
    to a PCollection, packing starts when that is complete. `max_reads_per_second` is what all
    workers together may ask of Cloud Storage, or 0 for no limit.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        dataset: str | os.PathLike[str],
        *,
        max_reads_per_second: float = DEFAULT_READS_PER_SECOND,
        **options: Any,
    ) -> None:
        super().__init__()
        if not max_reads_per_second >= 0:
            raise UsageError(f"max_reads_per_second is {max_reads_per_second}; expected 0 or more")
        request = json.dumps(escapes.plain_arguments(dict(options, source=source, dataset=dataset)))
        self._steps = Steps(_engine.native().steps.check_options(request), max_reads_per_second)

    def expand(self, start: Any) -> Any:
        return start | self._steps | RaiseFailure() | "Report" >> beam.Map(_as_returned_by_pack)


class Steps(beam.PTransform):
    """Gives one `Report` or `Failure`, and leaves it as JSON at `outcome_path` if there is one."""

    def __init__(
        self, options: str, max_reads_per_second: float, outcome_path: str | None = None
    ) -> None:
        super().__init__()
        self._options = options
        self._max_reads_per_second = max_reads_per_second
        self._outcome_path = outcome_path

    def expand(self, start: Any) -> Any:
        pipeline = start.pipeline
        settings = Settings(
            self._options,
            worker_pool_of(pipeline),
            self._max_reads_per_second,
            forwarded_environment(),
        )
        if isinstance(start, beam.PCollection):
            trigger = start | "AwaitInput" >> beam.combiners.Count.Globally()
        else:
            trigger = start | beam.Impulse()

        parts, layout = trigger | "Survey" >> _with_output("layout", _Survey(settings))
        batches, summaries = (
            parts
            | "SpreadParts" >> beam.Reshuffle()
            | "List" >> _with_output("summaries", _List(settings))
        )
        summary = summaries | "Summarise" >> beam.CombineGlobally(_merge_summaries)
        tasks, decision = summary | "Plan" >> _with_output(
            "decision", _Plan(settings), AsSingleton(layout)
        )
        assigned = batches | "Assign" >> beam.ParDo(_Assign(settings), AsSingleton(decision))
        failure = (
            (tasks | "EveryShard" >> beam.FlatMap(_empty_tasks), assigned)
            | beam.Flatten()
            | "GroupByShard" >> beam.GroupByKey()
            | "Write" >> beam.ParDo(_Write(settings), AsSingleton(decision))
            | "AwaitShards" >> beam.CombineGlobally(_any_failure)
        )
        commit = _Commit(settings, self._outcome_path)
        return failure | "Commit" >> beam.ParDo(commit, AsSingleton(decision))


class RaiseFailure(beam.PTransform):
    """Fails the job, in a stage of its own so that a retry repeats nothing else."""

    def expand(self, outcome: Any) -> Any:
        return outcome | beam.Reshuffle() | "Raise" >> beam.Map(_raise_failure)


class _Step(beam.DoFn):
    worker: Worker

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def setup(self) -> None:
        self.worker = worker_for(self._settings)


class _Survey(_Step):
    def process(self, _trigger: Any) -> Iterator[Any]:
        for item in self.worker.survey():
            yield item if isinstance(item, bytes) else TaggedOutput("layout", item)


class _List(_Step):
    def process(self, part: Any) -> Iterator[Any]:
        Metrics.counter("shardline", "parts").inc()
        for item in self.worker.list_part(part):
            yield item if isinstance(item, bytes) else TaggedOutput("summaries", item)


class _Plan(_Step):
    """Gives the number of shards to write, and the decision."""

    def process(self, summary: Any, layout: Any) -> Iterator[Any]:
        decision: _Decision = _any_failure([layout, summary]) or self.worker.plan(layout, summary)
        yield TaggedOutput("decision", decision)
        if isinstance(decision, EncodedPlan):
            yield self.worker.shard_count(decision)


class _Assign(_Step):
    def process(self, batch: Any, decision: Any) -> Iterator[tuple[int, bytes]]:
        if isinstance(decision, EncodedPlan):
            for shard, entries in self.worker.assign(decision, batch):
                Metrics.counter("shardline", "shuffled_bytes").inc(len(entries))
                yield shard, entries


class _Write(_Step):
    """Gives only failures."""

    def process(self, task: tuple[int, Iterable[bytes]], plan: Any) -> Iterator[Any]:
        shard, batches = task
        written = self.worker.write(plan, shard, b"".join(batches))
        if isinstance(written, Failure):
            yield written
            return
        for name, count in zip(("packed", "rejected", "bytes"), written, strict=True):
            Metrics.counter("shardline", name).inc(count)
        Metrics.counter("shardline", "shards").inc()


class _Commit(_Step):
    def __init__(self, settings: Settings, outcome_path: str | None) -> None:
        super().__init__(settings)
        self._outcome_path = outcome_path

    def process(self, failure: Any, decision: Any) -> Iterator[Any]:
        outcome = failure or decision
        if isinstance(outcome, EncodedPlan):
            outcome = self.worker.commit(outcome)
        if self._outcome_path:
            self.worker.put_once(self._outcome_path, json.dumps(dataclasses.asdict(outcome)))
        yield outcome


def _with_output(tag: str, step: _Step, *side_inputs: Any) -> Any:
    return beam.ParDo(step, *side_inputs).with_outputs(tag, main="main")


def _empty_tasks(shard_count: Any) -> Iterator[tuple[int, bytes]]:
    """A shard that no entry falls in is written too."""
    return ((shard, b"") for shard in range(shard_count))


def _any_failure(values: Iterable[Any]) -> Any:
    return next((value for value in values if isinstance(value, Failure)), None)


def _merge_summaries(values: Iterable[Any]) -> Any:
    summaries = list(values)
    merge = failure_as_value(_engine.native().steps.merge_summaries)
    return _any_failure(summaries) or merge(summaries)


def _raise_failure(outcome: Any) -> Any:
    if isinstance(outcome, Failure):
        raise outcome.error()
    return outcome


def _as_returned_by_pack(report: Any) -> Any:
    return report.json | {"classes": [escapes.unescape(name) for name in report.json["classes"]]}
