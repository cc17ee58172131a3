"""Folders, on disk or in a bucket. TensorFlow itself only ever sees temporary files."""

import abc
import contextlib
import mmap
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from shardline.errors import ShardlineError, UsageError, missing_package
from shardline.storage.outage import Outage


class Folder(abc.ABC):
    """Names are relative, with /. Failures are `ShardlineError`s."""

    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")

    def __str__(self) -> str:
        return self.location

    @abc.abstractmethod
    def __truediv__(self, name: str) -> "Folder": ...

    @abc.abstractmethod
    def names(self) -> list[str]:
        """Every file below, sorted."""

    @abc.abstractmethod
    def has(self, name: str) -> bool: ...

    @abc.abstractmethod
    def read(self, name: str) -> contextlib.AbstractContextManager[Path]:
        """A local file with the content."""

    @abc.abstractmethod
    def create(self, name: str) -> contextlib.AbstractContextManager[Path]:
        """A local file to write. Once the block ends well, it replaces `name` in one step."""

    @abc.abstractmethod
    def delete(self, name: str) -> None:
        """A missing file is not an error."""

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

    @contextlib.contextmanager
    def create_folder(self, name: str) -> Iterator["Folder"]:
        """A new folder to fill. If that fails, nothing of it is left."""
        folder = self / name
        try:
            yield folder
        except BaseException:
            with contextlib.suppress(ShardlineError):
                for file in folder.names():
                    folder.delete(file)
            raise

    def write_text(self, name: str, text: str) -> None:
        with self.create(name) as path:
            path.write_text(text, encoding="utf-8")

    def copy_to(self, target: "Folder", names: Iterable[str]) -> None:
        """In the order given."""
        for name in names:
            with self.read(name) as source, target.create(name) as path:
                shutil.copyfile(source, path)


def not_ours(path: str) -> UsageError:
    return UsageError(
        f"{path} is in the way, and Shardline did not write it or it has been changed since. "
        "Move it, or write to another place"
    )


def open_file(location: str) -> tuple[Folder, str]:
    """Its folder, and its name there."""
    folder, _, name = location.rpartition("/")
    return open_folder(folder or "/"), name


def open_folder(location: str, outage: Outage | None = None) -> Folder:
    """A bucket's folder rides out `outage`, which is two minutes unless given."""
    if location.startswith("gs://"):
        try:
            from shardline.storage.bucket import BucketFolder
        except ImportError as error:
            raise missing_package(error, "train") from error
        return BucketFolder(location, outage or Outage(120))
    if "://" in location:
        raise UsageError(f"cannot use {location}: give a folder or a gs:// prefix")
    return _DiskFolder(location)


class _DiskFolder(Folder):
    _PARTIAL = ".partial"

    def __truediv__(self, name: str) -> Folder:
        return _DiskFolder(f"{self}/{name}")

    def names(self) -> list[str]:
        root = Path(self.location)
        with self._explained("list", ""):
            files = [
                p for p in root.rglob("*") if p.is_file() and not p.name.startswith(self._PARTIAL)
            ]
        return sorted(str(path.relative_to(root)) for path in files)

    def has(self, name: str) -> bool:
        with self._explained("read", name) as path:
            return path.is_file()

    @contextlib.contextmanager
    def read(self, name: str) -> Iterator[Path]:
        with self._explained("read", name) as path:
            yield path

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[Path]:
        with self._explained("write", name) as path:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = self._partial(path)
            try:
                yield partial
                with partial.open("rb") as file:
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

    @contextlib.contextmanager
    def create_folder(self, name: str) -> Iterator[Folder]:
        """It appears whole."""
        with self._explained("write", name) as path:
            partial = self._partial(path)
            try:
                yield _DiskFolder(str(partial))
                partial.rename(path)
            finally:
                shutil.rmtree(partial, ignore_errors=True)

    def _partial(self, path: Path) -> Path:
        return path.with_name(f"{self._PARTIAL}-{uuid.uuid4().hex}")

    def delete(self, name: str) -> None:
        with self._explained("delete", name) as path:
            path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _explained(self, verb: str, name: str) -> Iterator[Path]:
        try:
            yield Path(f"{self}/{name}")
        except OSError as error:
            raise ShardlineError(
                f"cannot {verb} {self}/{name}: {error.strerror or error}. "
                "Check the path, its permissions and the free space"
            ) from error
