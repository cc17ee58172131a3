"""Gets Shardline to the workers, as a wheel.

The wheel is made of the files that are running, so launcher and workers cannot differ.
"""

import os
import re
import sysconfig
import zipfile
from pathlib import Path

from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions, WorkerOptions
from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

import shardline
from shardline.errors import UsageError
from shardline.wheel import BUILD_IN_DOCKER, for_this_process

_WORKER_GLIBC_MINOR = 36  # Beam's images are Debian 12.
_ARM_MACHINES = re.compile(r"(t2a|c4a|n4a|a4x)-")


def ship(options: PipelineOptions, wheel: str | os.PathLike[str] | None = None) -> Path:
    """Has the workers install `wheel`, by default one made from this Shardline, and returns it.

    Call it before making the pipeline. A wheel that they could not install is refused here, since
    Dataflow would try for ever.
    """
    path = Path(for_this_process() if wheel is None else wheel).absolute()
    arm = _ARM_MACHINES.match(options.view_as(WorkerOptions).machine_type or "")
    check(path, "aarch64" if arm else "x86_64")
    setup = options.view_as(SetupOptions)
    setup.extra_packages = [*(setup.extra_packages or []), str(path)]
    return path


def check(wheel: Path, architecture: str) -> None:
    """Raises unless this is our wheel, whole, and fits Beam's image for this Python."""
    if not wheel.is_file():
        raise UsageError(f"--wheel {wheel}: no such file. scripts/wheel builds one")
    try:
        name, version, _, offered = parse_wheel_filename(wheel.name)
        with zipfile.ZipFile(wheel) as archive:
            native = any(file.startswith("shardline/_native.") for file in archive.namelist())
    except (InvalidWheelFilename, zipfile.BadZipFile, OSError) as error:
        raise UsageError(f"{wheel} is not a wheel ({error}). scripts/wheel builds one") from error
    if (name, str(version)) != ("shardline", shardline.__version__) or not native:
        raise UsageError(
            f"{wheel} is not Shardline {shardline.__version__} with its native module. "
            "Leave out --wheel, or build one with scripts/wheel"
        )
    platforms = [f"manylinux_2_{n}_{architecture}" for n in range(17, _WORKER_GLIBC_MINOR + 1)]
    if offered.isdisjoint(tags.cpython_tags(platforms=platforms)):
        raise UsageError(
            f"the workers cannot install {wheel.name}: they need a manylinux wheel for Python "
            f"{sysconfig.get_python_version()}, {architecture} and glibc 2.{_WORKER_GLIBC_MINOR} "
            f"or older. {BUILD_IN_DOCKER}"
        )
