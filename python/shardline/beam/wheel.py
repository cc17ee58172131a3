"""Gets Shardline to the workers, as a wheel.

The wheel is made of the files that are running, so launcher and workers cannot differ.
"""

import atexit
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions, WorkerOptions
from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

import shardline
from shardline.errors import ShardlineError, UsageError

_PACKAGE = Path(shardline.__file__).parent
_BUNDLED = _PACKAGE.with_name("shardline.libs")  # Where auditwheel puts our libraries.
_WORKER_GLIBC_MINOR = 36  # Beam's images are Debian 12.
_ARM_MACHINES = re.compile(r"(t2a|c4a|n4a|a4x)-")
_BUILD_FOR_WORKERS = "Build one for them with `scripts/wheel --docker`, and pass it as --wheel"


def ship(options: PipelineOptions, wheel: str | os.PathLike[str] | None = None) -> Path:
    """Has the workers install `wheel`, by default one made from this Shardline, and returns it.

    Call it before making the pipeline. A wheel that they could not install is refused here, since
    Dataflow would try for ever.
    """
    if wheel is None:
        folder = tempfile.mkdtemp(prefix="shardline-wheel-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        wheel = build(Path(folder))
    path = Path(wheel).absolute()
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
            f"or older. {_BUILD_FOR_WORKERS}"
        )


def build(folder: Path) -> Path:
    """Writes a wheel that holds the libraries it needs into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    if _BUNDLED.is_dir():
        recorded = importlib.metadata.distribution("shardline").read_text("WHEEL") or ""
        return _zip_up(folder, re.findall(r"^Tag: (\S+)", recorded, re.MULTILINE))
    best = next(tags.sys_tags())
    platform = sysconfig.get_platform().replace("-", "_")
    with tempfile.TemporaryDirectory() as scratch:
        plain = _zip_up(Path(scratch), [f"{best.interpreter}-{best.abi}-{platform}"])
        repaired = _repair(plain, Path(scratch, "repaired"))
        return Path(shutil.move(repaired, folder / repaired.name))


def _zip_up(folder: Path, wheel_tags: list[str]) -> Path:
    from wheel.wheelfile import WheelFile  # Workers import this module, and may lack that one.

    stem = f"shardline-{shardline.__version__}"
    parts = zip(*(tag.split("-") for tag in wheel_tags), strict=True)
    path = folder / "-".join([stem, *(".".join(sorted(set(part))) for part in parts)])
    path = path.with_name(f"{path.name}.whl")
    installed = importlib.metadata.distribution("shardline")
    header = ["Wheel-Version: 1.0", "Generator: shardline", "Root-Is-Purelib: false"]
    with WheelFile(path, "w") as archive:
        for file in _package_files():
            archive.write(file, str(file.relative_to(_PACKAGE.parent)))
        for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
            if text := installed.read_text(name):
                archive.writestr(f"{stem}.dist-info/{name}", text)
        lines = header + [f"Tag: {tag}" for tag in wheel_tags]
        archive.writestr(f"{stem}.dist-info/WHEEL", "\n".join(lines) + "\n")
    return path


def _package_files() -> Iterator[Path]:
    for file in sorted([*_PACKAGE.rglob("*"), *_BUNDLED.glob("*")]):
        if file.is_file() and file.parent.name != "__pycache__":
            yield file


def _repair(wheel: Path, folder: Path) -> Path:
    # patchelf is beside this Python, whether or not its environment is activated.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    repair = subprocess.run(
        [sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", str(folder), str(wheel)],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    if repair.returncode != 0:
        cause = repair.stderr.strip().rpartition("\n")[2]
        raise ShardlineError(
            f"auditwheel could not make a wheel for the workers ({cause}). {_BUILD_FOR_WORKERS}"
        )
    return next(folder.glob("*.whl"))
