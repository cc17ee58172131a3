"""Folders, on disk or in a bucket, through the engine's storage.

Libraries only ever see local files, so TensorFlow is never given a bucket.
"""

import contextlib
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from shardline import _engine
from shardline._base.errors import ShardlineError, UsageError

_SCRATCH_OF_RELEASE_0_2 = ".partial"


@dataclass(frozen=True)
class Folder:
    """Names are relative, with /. Failures are `ShardlineError`s. It holds nothing open."""

    location: str
    outage: float  # Seconds to wait for a bucket that is down. With 0 it gets one try.

    def __str__(self) -> str:
        return self.location

    def __truediv__(self, name: str) -> "Folder":
        return open_folder(f"{self}/{name}", self.outage)

    @property
    def is_in_bucket(self) -> bool:
        return self.location.startswith("gs://")

    def names(self) -> list[str]:
        """Every file below, sorted."""
        scratch = (f"/{_storage().SCRATCH_PREFIX}", f"/{_SCRATCH_OF_RELEASE_0_2}")
        names = map(os.fsdecode, _storage().names(self._path(""), self.outage))
        return sorted(name for name in names if not any(s in f"/{name}" for s in scratch))

    def has(self, name: str) -> bool:
        return bool(_storage().has(self._path(name), self.outage))

    @contextlib.contextmanager
    def read(self, name: str) -> Iterator[Path]:
        """A local file with the content."""
        with self.explained("read", name):
            if not self.is_in_bucket:
                yield Path(f"{self}/{name}")
                return
            with _nameless_file() as path:
                _storage().download(self._path(name), self.outage, str(path))
                yield path

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[Path]:
        """A local file to write. Once the block ends well, it replaces `name` in one step."""
        with self.explained("write", name):
            if self.is_in_bucket:
                with _nameless_file() as path:
                    yield path
                    _storage().upload(self._path(name), self.outage, str(path))
                return
            draft = _storage().Draft(self._path(name))
            try:
                yield Path(os.fsdecode(draft.address))
                draft.replace()
            finally:
                del draft  # A traceback would keep it.

    @contextlib.contextmanager
    def create_folder(self, name: str) -> Iterator["Folder"]:
        """A new folder to fill. If that fails, nothing of it is left. On disk it appears whole."""
        if self.is_in_bucket:
            folder = self / name
            try:
                yield folder
            except BaseException:
                with contextlib.suppress(ShardlineError):
                    for file in folder.names():
                        folder.delete(file)
                raise
            return
        with self.explained("write", name):
            scratch = Path(os.fsdecode(_storage().scratch_beside(self._path(name))))
            try:
                yield open_folder(str(scratch))
                scratch.rename(f"{self}/{name}")
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

    def delete(self, name: str, version: str | None = None) -> None:
        """A missing file is not an error. Given a `version`, any other is spared."""
        _storage().delete(self._path(name), self.outage, version)

    def read_bytes(self, name: str) -> bytes:
        with self.read(name) as path:
            return path.read_bytes()

    def write_bytes(self, name: str, content: bytes) -> None:
        with self.create(name) as path:
            path.write_bytes(content)

    def read_text(self, name: str) -> str | None:
        """Nothing if the file is missing."""
        text, version = self.read_version(name)
        return text if version else None

    def write_text(self, name: str, text: str) -> None:
        _storage().write(self._path(name), self.outage, text.encode())

    def read_version(self, name: str) -> tuple[str, str]:
        """The text and its version. Both are empty if the file is missing."""
        content, version = _storage().read(self._path(name), self.outage) or (b"", "")
        return content.decode(errors="replace"), version

    def replace_version(self, name: str, version: str, text: str) -> str | None:
        """The new version, or nothing if the file no longer has that one."""
        new: str | None = _storage().write(self._path(name), self.outage, text.encode(), version)
        return new

    def copy_to(self, target: "Folder", names: Iterable[str]) -> None:
        """In the order given."""
        for name in names:
            with self.read(name) as source, target.create(name) as path:
                shutil.copyfile(source, path)

    def require_ours(self, name: str, mark: bytes) -> None:
        """Before replacing a file. Every file of its kind that we write holds `mark`."""
        if not self.has(name):
            return
        with self.read(name) as path, path.open("rb") as file:
            if not path.stat().st_size:
                return
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                if content.find(mark) < 0:
                    raise not_ours(f"{self}/{name}")

    def _path(self, name: str) -> bytes:
        return os.fsencode(f"{self}/{name}")

    @contextlib.contextmanager
    def explained(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            on_disk = "the path, its permissions and the free space"
            raise ShardlineError(
                f"cannot {verb} {self}/{name}: {error.strerror or error}. "
                f"Check {'the free space in TMPDIR' if self.is_in_bucket else on_disk}"
            ) from error


def open_folder(location: str, outage: float = 120) -> Folder:
    if "://" in location and not location.startswith("gs://"):
        raise UsageError(f"cannot use {location}: give a folder or a gs:// prefix")
    if location.startswith("gs://") and not location.removeprefix("gs://").partition("/")[0]:
        raise UsageError(f"{location} does not name a bucket; write gs://BUCKET/FOLDER")
    return Folder(location.rstrip("/"), outage)


def open_file(location: str) -> tuple[Folder, str]:
    """Its folder, and its name there."""
    folder, _, name = location.rpartition("/")
    return open_folder(f"{folder}/"), name


def not_ours(path: str) -> UsageError:
    return UsageError(
        f"{path} is in the way, and Shardline did not write it or it has been changed since. "
        "Move it, or write to another place"
    )


def _storage() -> ModuleType:
    module: ModuleType = _engine.native().storage
    return module


@contextlib.contextmanager
def _nameless_file() -> Iterator[Path]:
    """Not even a killed process leaves it behind."""
    with tempfile.TemporaryFile() as file:
        yield Path(f"/proc/self/fd/{file.fileno()}")
