"""The files that a job installs at start: Shardline itself, and the user's own model."""

import hashlib
import io
import json
import os
import re
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from shardline._base import __version__
from shardline._base.console import say
from shardline._base.errors import UsageError
from shardline._base.escapes import unescape
from shardline._base.progress import Progress
from shardline._cloud import digest
from shardline._run_folder import RunFolder
from shardline._storage.folders import open_folder
from shardline._vertex.plan import COMPLETE, Model, VertexOptions
from shardline._vertex.spec import job_spec

CODE = "code"  # Where the start-up command unpacks --package.
REQUIREMENTS = "requirements.txt"
JOB_SPEC = "job-spec.json"
_GLIBC_MINOR = 41  # That of container.BASE_IMAGE.
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY")
_LARGEST_PACKAGE = 100 * 10**6
_LARGEST_REQUIREMENTS = 10**6
_LOCAL_REQUIREMENTS = ("-r", "-c", "-e", "--requirement", "--constraint", "--editable", ".", "/")


class Staging:
    """Reads the user's files at once. Only uploading needs the network."""

    def __init__(
        self, vertex: VertexOptions, model: Model, run: RunFolder, pipeline_image: str | None = None
    ) -> None:
        """`pipeline_image` is None for a job, and empty for a pipeline that has none."""
        self._files: dict[str, bytes] = {}
        if vertex.package:
            self._files[f"{CODE}.zip"] = _package(
                Path(unescape(vertex.package)),
                model.name,
                list(map(unescape, vertex.package_data)),
            )
        elif model.kind == "function" and not (vertex.image or vertex.requirements):
            raise UsageError(f"Vertex AI needs the code of {model}. Add --package DIR")
        if vertex.requirements:
            self._files[REQUIREMENTS] = _requirements(Path(unescape(vertex.requirements)))
        self.fingerprint = _digest_of(self._files)  # Of those that decide the model.

        if pipeline_image is not None and vertex.job_spec:
            self._files[JOB_SPEC] = json.dumps(job_spec.read(vertex.job_spec)).encode()
        self._wheel = unescape(vertex.wheel)
        self._needs_wheel = not (vertex.image if pipeline_image is None else pipeline_image)
        if self._needs_wheel and self._wheel:
            self._wheel_path()
        name = digest(
            _digest_of(self._files),
            self._needs_wheel,
            __version__,
            sys.version_info[1],
        )
        # The model's files from a hub, once it has been built here.
        self.model_files = tempfile.TemporaryDirectory(prefix="shardline-model-")
        self.folder = None
        if self._files or self._needs_wheel:
            self.folder = f"{run.path('staging')}/{name}"

    def unpack_code(self, folder: Path) -> None:
        if archive := self._files.get(f"{CODE}.zip"):
            with zipfile.ZipFile(io.BytesIO(archive)) as files:
                files.extractall(folder)

    def check_wheel(self) -> None:
        if self._needs_wheel:
            self._wheel_path()

    def upload(self) -> None:
        if self.folder is None:
            return
        files = dict(self._files)
        if self._needs_wheel:
            files[self._wheel_path().name] = self._wheel_path().read_bytes()
        folder = open_folder(self.folder)
        with Progress(f"Staging {', '.join(files)}"):
            for name, content in files.items():
                folder.write_bytes(name, content)
        for stale in set(folder.names()) - files.keys():  # The job installs whatever is there.
            folder.delete(stale)

    def upload_model(self, location: str | None) -> None:
        here = open_folder(self.model_files.name)
        if not location or not here.has(COMPLETE):
            return
        folder = open_folder(location)
        if folder.has(COMPLETE):
            return
        say(f"Copying the model's files to {folder}")
        with Progress("Copying the model's files"):
            here.copy_to(folder, sorted(here.names(), key=lambda name: name == COMPLETE))

    def _wheel_path(self) -> Path:
        from shardline.wheel import for_workers

        return for_workers(self._wheel, _GLIBC_MINOR)


def _digest_of(files: dict[str, bytes]) -> str:
    return digest({name: hashlib.sha256(content).hexdigest() for name, content in files.items()})


def _package(folder: Path, model: str, data: list[str]) -> bytes:
    if not folder.is_dir():
        raise UsageError(f"--package {folder}: no such folder. Give the one that holds the model")
    files, size = [], 0
    for file in _source_files(folder):
        if file.suffix != ".py" and not any(map(file.relative_to(folder).match, data)):
            continue
        files.append(file)
        size += file.stat().st_size
        if size > _LARGEST_PACKAGE:
            raise UsageError(
                f"--package {folder} holds over {_LARGEST_PACKAGE // 10**6} MB. "
                "Give a folder with the model's code alone"
            )
    # The folder is either the one that the model is imported from, or the model's own package.
    module = folder.joinpath(*model.partition(":")[0].split("."))
    is_package = model.startswith((f"{folder.name}.", f"{folder.name}:"))
    holds_module = module.is_dir() or Path(f"{module}.py").is_file()
    try:
        return _zip(folder.parent if is_package and not holds_module else folder, files)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot read --package {folder}: {error}") from error


def _source_files(folder: Path) -> Iterator[Path]:
    """Leaves out hidden files, where secrets are kept, and caches and virtual environments."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__pycache__"))
            and not Path(parent, name, "pyvenv.cfg").exists()
        )
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if path.is_file())


def _zip(root: Path, files: list[Path]) -> bytes:
    """Without dates, so that the same code has the same fingerprint."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file in files:
            if _PRIVATE_KEY.search(content := file.read_bytes()):
                raise UsageError(
                    f"{file} holds a private key, so it is not uploaded. Move it out of --package. "
                    "A job gets its access from --service-account"
                )
            archive.writestr(zipfile.ZipInfo(str(file.relative_to(root))), content)
    return buffer.getvalue()


def _requirements(path: Path) -> bytes:
    try:
        if path.stat().st_size > _LARGEST_REQUIREMENTS:
            raise UsageError(f"--requirements {path} has over 1 MB. Is it the right file?")
        raw = path.read_bytes()
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot read --requirements {path}: {error}") from error
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip().startswith(_LOCAL_REQUIREMENTS):
            raise UsageError(
                f"{path} line {number} refers to a file that Vertex AI will not have: {line}. "
                "Name each package here, and ship your own code with --package"
            )
    return text.encode()
