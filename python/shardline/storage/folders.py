"""Folders, on disk or in a bucket. TensorFlow itself only ever sees temporary files."""

import abc
import contextlib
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

    def shared(self) -> "Folder":
        """The same folder, for one of several writers at once."""
        return self

    def write_text(self, name: str, text: str) -> None:
        with self.create(name) as path:
            path.write_text(text, encoding="utf-8")

    def copy_to(self, target: "Folder", names: Iterable[str]) -> None:
        """In the order given."""
        for name in names:
            with self.read(name) as source, target.create(name) as path:
                shutil.copyfile(source, path)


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
    _PARTIAL = ".partial"  # A lone writer's is always the same, so a leftover gets overwritten.

    def __init__(self, location: str, shared: bool = False) -> None:
        super().__init__(location)
        self._shared = shared

    def __truediv__(self, name: str) -> Folder:
        return _DiskFolder(f"{self}/{name}", self._shared)

    def shared(self) -> Folder:
        return _DiskFolder(self.location, shared=True)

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
            partial = path.with_name(
                self._PARTIAL + (f"-{uuid.uuid4().hex}" if self._shared else "")
            )
            try:
                yield partial
                with partial.open("rb") as file:
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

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
