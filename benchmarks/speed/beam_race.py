"""Times Beam jobs with their start-up left out, and prints each one's rates as JSON.

Starting workers takes several times longer than these jobs, and varies. So all jobs are chained in
one pipeline, on the runner and workers that `--runner beam` uses, with a clock between them.
The runner's fixed cost for a job's stages is taken off by timing it on a tiny source too.

Usage: python -m benchmarks.speed.beam_race JSON_ARGUMENTS
"""

import itertools
import json
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from shardline.beam import Pack

from .contenders.common import CORES, list_photos
from .contenders.packers.beam_recipe import recipe


def _ours(start: Any, source: str, dataset: str, resize: int) -> Any:
    # A shard is a task, and a corpus this small would get only one.
    return start | Pack(source, dataset, split="train=1", resize=resize, shards=CORES)


_JOBS: dict[str, Any] = {"ours": _ours, "recipe": recipe}


def _note_time(_count: int, clock: Path, dataset: str | None) -> None:
    ended = time.monotonic()
    if dataset:
        if not any(shard.stat().st_size for shard in Path(dataset).glob("*.tfrecord")):
            raise ValueError(f"no records were written to {dataset}")
        shutil.rmtree(dataset)
    with clock.open("a") as file:
        print(ended, time.monotonic(), file=file)


def _then_note_time(done: Any, clock: Path, dataset: str | None) -> Any:
    return done | beam.combiners.Count.Globally() | beam.Map(_note_time, clock, dataset)


def _time_in_order(jobs: list[tuple[str, dict[str, Any]]], scratch: Path) -> list[float]:
    clock = scratch / "clock"
    options = PipelineOptions(
        [], runner="FnApiRunner", direct_running_mode="multi_processing", direct_num_workers=CORES
    )
    then_note_time = beam.ptransform_fn(_then_note_time)
    with beam.Pipeline(options=options) as pipeline:
        done = pipeline | beam.Impulse() | "Start" >> then_note_time(clock, None)
        for number, (function, arguments) in enumerate(jobs):
            dataset = str(scratch / f"dataset-{number}")
            job = beam.ptransform_fn(_JOBS[function])(dataset=dataset, **arguments)
            done = done | f"Job{number}" >> job | f"End{number}" >> then_note_time(clock, dataset)
    times = [[float(value) for value in line.split()] for line in clock.read_text().splitlines()]
    return [ended - started for (_, started), (ended, _) in itertools.pairwise(times)]


def race(
    contenders: list[dict[str, Any]], source: str, tiny: str, scratch: str, rounds: int
) -> dict[str, list[float]]:
    warm_up = [(contender, tiny) for contender in contenders]
    timed = [(each, folder) for each in contenders * rounds for folder in (tiny, source)]
    jobs = [
        (each["function"], each["arguments"] | {"source": path}) for each, path in warm_up + timed
    ]
    seconds = iter(_time_in_order(jobs, Path(scratch))[len(warm_up) :])
    images = len(list_photos(source)) - len(list_photos(tiny))
    rates: dict[str, list[float]] = {}
    for contender in contenders * rounds:
        fixed, whole = next(seconds), next(seconds)
        print(contender["name"], f"tiny {fixed:.2f} s, whole {whole:.2f} s", file=sys.stderr)
        rates.setdefault(contender["name"], []).append(images / (whole - fixed))
    return rates


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # The workers print too.
        print(json.dumps(race(**json.loads(sys.argv[1]))), file=answer)
