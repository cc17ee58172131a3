"""How many processes a pipeline may have, and each one's share of cores and of the bucket."""

import os
from dataclasses import dataclass

from apache_beam import Pipeline
from apache_beam.options.pipeline_options import (
    DebugOptions,
    DirectOptions,
    PortableOptions,
    WorkerOptions,
)

from shardline._base.errors import UsageError


@dataclass(frozen=True)
class WorkerPool:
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
