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

import shardline
from shardline._base.console import say
from shardline._base.escapes import unescape
from shardline._base.progress import Progress
from shardline.cloud.jobs import digest
from shardline.errors import UsageError
from shardline.storage.folders import open_folder
from shardline.vertex.files import COMPLETE
from shardline.vertex.request import Request
from shardline.vertex.spec import job_spec

CODE = "code"  # Where the start-up command unpacks --package.
REQUIREMENTS = "requirements.txt"
JOB_SPEC = "job-spec.json"
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY")
_LARGEST_PACKAGE = 100 * 10**6
_LARGEST_REQUIREMENTS = 10**6
_LOCAL_REQUIREMENTS = ("-r", "-c", "-e", "--requirement", "--constraint", "--editable", ".", "/")


class Staging:
    """Reads the user's files at once. Only `upload` needs the network."""

    def __init__(
        self, request: Request, for_pipeline: bool = False, has_shardline: bool = False
    ) -> None:
        """A pipeline's image `has_shardline`, or else needs the wheel."""
        cloud = request.cloud
        self._files: dict[str, bytes] = {}
        if cloud.package:
            self._files[f"{CODE}.zip"] = _package(
                Path(unescape(cloud.package)),
                request.model,
                list(map(unescape, cloud.package_data)),
            )
        elif request.has_own_model and not (cloud.image or cloud.requirements):
            raise UsageError(f"Vertex AI needs the code of {request.model}. Add --package DIR")
        if cloud.requirements:
            self._files[REQUIREMENTS] = _requirements(Path(unescape(cloud.requirements)))
        self.fingerprint = _digest_of(self._files)  # Of those that decide the model.

        if for_pipeline and cloud.job_spec:
            self._files[JOB_SPEC] = json.dumps(job_spec.read(cloud.job_spec)).encode()
        self._wheel = unescape(cloud.wheel)
        self._needs_wheel = not (has_shardline if for_pipeline else cloud.image)
        if self._needs_wheel and self._wheel:
            _check_wheel(Path(self._wheel))
        name = digest(
            _digest_of(self._files),
            self._needs_wheel,
            shardline.__version__,
            sys.version_info[1],
        )
        # The model's files from a hub, once it has been built here.
        self.model_files = tempfile.TemporaryDirectory(prefix="shardline-model-")
        self._staged_model = None if for_pipeline else request.staged_model
        self.folder = None
        if self._files or self._needs_wheel:
            self.folder = f"{request.output}/staging/{name}"

    def unpack_code(self, folder: Path) -> None:
        if archive := self._files.get(f"{CODE}.zip"):
            with zipfile.ZipFile(io.BytesIO(archive)) as files:
                files.extractall(folder)

    def check_wheel(self) -> None:
        if self._needs_wheel:
            self._wheel_path()

    def upload(self) -> None:
        self._upload_model()
        if self.folder is None:
            return
        files = dict(self._files)
        if self._needs_wheel:
            files[self._wheel_path().name] = self._wheel_path().read_bytes()
        folder = open_folder(self.folder)
        with Progress(f"Staging {', '.join(files)}"):
            for name, content in files.items():
                with folder.create(name) as path:
                    path.write_bytes(content)
        for stale in set(folder.names()) - files.keys():  # The job installs whatever is there.
            folder.delete(stale)

    def _upload_model(self) -> None:
        here = open_folder(self.model_files.name)
        if not self._staged_model or not here.has(COMPLETE):
            return
        folder = open_folder(self._staged_model)
        if folder.has(COMPLETE):
            return
        say(f"Copying the model's files to {folder}")
        with Progress("Copying the model's files"):
            here.copy_to(folder, sorted(here.names(), key=lambda name: name == COMPLETE))

    def _wheel_path(self) -> Path:
        from shardline.wheel import for_this_process

        path = Path(self._wheel) if self._wheel else for_this_process()
        _check_wheel(path)
        return path


def _digest_of(files: dict[str, bytes]) -> str:
    return digest({name: hashlib.sha256(content).hexdigest() for name, content in files.items()})


def _check_wheel(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        raise UsageError(f"--wheel {path}: not a wheel. scripts/wheel builds one")
    python = f"cp3{sys.version_info.minor}"
    if not path.match(f"shardline-{shardline.__version__}-{python}-*manylinux*x86_64.whl"):
        raise UsageError(
            f"Vertex AI cannot install {path.name}: it needs Shardline {shardline.__version__} for "
            f"{python} and manylinux x86_64. Give --wheel one from `scripts/wheel --docker`"
        )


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
