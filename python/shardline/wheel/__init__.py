"""Makes a self-contained wheel of the running Shardline: `python -m shardline.wheel DIR`."""

import atexit
import functools
import importlib.metadata
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
import zipfile
from pathlib import Path

from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from shardline._base import __version__
from shardline._base.console import say
from shardline._base.environment import python_command
from shardline._base.errors import ShardlineError, UsageError
from shardline._base.progress import Progress
from shardline.wheel import _licences

_BUILD_IN_DOCKER = "Pass as --wheel a release's, or one from `scripts/wheel --docker`"
_PACKAGE = Path(__file__).parents[1]
_BUNDLED = _PACKAGE.with_name("shardline.libs")  # Where auditwheel puts our libraries.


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
        return _with_licences(repaired, folder)


@functools.cache
def for_this_process() -> Path:
    """Built once, for Dataflow and Vertex AI alike, and deleted at exit."""
    say("Making a wheel of this Shardline")
    folder = tempfile.mkdtemp(prefix="shardline-wheel-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with Progress("Making the wheel"):
        return build(Path(folder))


def for_workers(
    given: str | os.PathLike[str] | None, glibc_minor: int, architecture: str = "x86_64"
) -> Path:
    """`given`, or else this process's. Raises unless it is ours, whole, and fits those machines."""
    wheel = Path(given or for_this_process()).absolute()
    if not wheel.is_file():
        raise UsageError(f"--wheel {wheel}: no such file. scripts/wheel builds one")
    try:
        name, version, _, offered = parse_wheel_filename(wheel.name)
        with zipfile.ZipFile(wheel) as archive:
            native = any(file.startswith("shardline/_native.") for file in archive.namelist())
    except (InvalidWheelFilename, zipfile.BadZipFile, OSError) as error:
        raise UsageError(f"{wheel} is not a wheel ({error}). scripts/wheel builds one") from error
    if (name, str(version)) != ("shardline", __version__) or not native:
        raise UsageError(
            f"{wheel} is not Shardline {__version__} with its native module. "
            "Leave out --wheel, or build one with scripts/wheel"
        )
    platforms = [f"manylinux_2_{n}_{architecture}" for n in range(17, glibc_minor + 1)]
    if offered.isdisjoint(tags.cpython_tags(platforms=platforms)):
        raise UsageError(
            f"the workers cannot install {wheel.name}: they need a manylinux wheel for Python "
            f"{sysconfig.get_python_version()}, {architecture} and glibc 2.{glibc_minor} "
            f"or older. {_BUILD_IN_DOCKER}"
        )
    return wheel


def _zip_up(folder: Path, wheel_tags: list[str]) -> Path:
    from wheel.wheelfile import WheelFile  # Workers import this module, and may lack that one.

    stem = f"shardline-{__version__}"
    parts = zip(*(tag.split("-") for tag in wheel_tags), strict=True)
    path = folder / "-".join([stem, *(".".join(sorted(set(part))) for part in parts)])
    path = path.with_name(f"{path.name}.whl")
    installed = importlib.metadata.distribution("shardline")
    header = ["Wheel-Version: 1.0", "Generator: shardline", "Root-Is-Purelib: false"]
    with WheelFile(path, "w") as archive:
        for file in sorted([*_PACKAGE.rglob("*"), *_BUNDLED.glob("*")]):
            if file.is_file() and file.parent.name != "__pycache__":
                archive.write(file, str(file.relative_to(_PACKAGE.parent)))
        names = ["METADATA", "entry_points.txt"]
        names += [
            f"licenses/{f.name}" for f in installed.files or () if f.parent.name == "licenses"
        ]
        for name in names:
            if text := installed.read_text(name):
                archive.writestr(f"{stem}.dist-info/{name}", text)
        lines = header + [f"Tag: {tag}" for tag in wheel_tags]
        archive.writestr(f"{stem}.dist-info/WHEEL", "\n".join(lines) + "\n")
    return path


def _repair(wheel: Path, folder: Path) -> Path:
    # patchelf is beside this Python, whether or not its environment is activated.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    repair = subprocess.run(
        python_command("auditwheel", "repair", "--wheel-dir", str(folder), str(wheel)),
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    if repair.returncode != 0:
        cause = repair.stderr.strip().rpartition("\n")[2]
        raise ShardlineError(f"auditwheel could not make a wheel ({cause}). {_BUILD_IN_DOCKER}")
    return next(folder.glob("*.whl"))


def _with_licences(repaired: Path, folder: Path) -> Path:
    from wheel.wheelfile import WheelFile

    path = folder / repaired.name
    with WheelFile(repaired) as source, WheelFile(path, "w") as archive:
        for member in source.infolist():
            if member.filename != source.record_path and not member.is_dir():
                archive.writestr(member, source.read(member))
        bundled = [Path(name).name for name in source.namelist() if ".libs/lib" in name]
        for name, text in _licences.collect(bundled).items():
            archive.writestr(f"{source.dist_info_path}/licenses/{name}", text)
    return path
