"""Gets Shardline to the workers, as a wheel.

The wheel is made of the files that are running, so launcher and workers cannot differ.
"""

import os
import re
from pathlib import Path

from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions, WorkerOptions

from shardline.wheel import for_workers

_WORKER_GLIBC_MINOR = 36  # Beam's images are Debian 12.
_ARM_MACHINES = re.compile(r"(t2a|c4a|n4a|a4x)-")


def ship(options: PipelineOptions, wheel: str | os.PathLike[str] | None = None) -> Path:
    """Has the workers install `wheel`, by default one made from this Shardline, and returns it.

    Call it before making the pipeline. A wheel that they could not install is refused here, since
    Dataflow would try for ever.
    """
    arm = _ARM_MACHINES.match(options.view_as(WorkerOptions).machine_type or "")
    path = for_workers(wheel, _WORKER_GLIBC_MINOR, "aarch64" if arm else "x86_64")
    setup = options.view_as(SetupOptions)
    setup.extra_packages = [*(setup.extra_packages or []), str(path)]
    return path
