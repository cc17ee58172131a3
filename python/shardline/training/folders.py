"""A run's folders, on disk or in a bucket. TensorFlow itself only ever sees temporary files."""

import abc
import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shardline.errors import ShardlineError, UsageError, missing_package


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

    def write_text(self, name: str, text: str) -> None:
        with self.create(name) as path:
            path.write_text(text, encoding="utf-8")


def open_folder(location: str) -> Folder:
    if location.startswith("gs://"):
        bucket = location.removeprefix("gs://").partition("/")[0]
        return _BucketFolder(location, _connect(bucket))
    if "://" in location:
        raise UsageError(f"cannot use {location}: give a folder or a gs:// prefix")
    return _DiskFolder(location)


class _DiskFolder(Folder):
    _PARTIAL = ".partial"  # One name, so that a killed run's leftover is overwritten.

    def __truediv__(self, name: str) -> Folder:
        return _DiskFolder(f"{self}/{name}")

    def names(self) -> list[str]:
        root = Path(self.location)
        with self._explained("list", ""):
            files = [p for p in root.rglob("*") if p.is_file() and p.name != self._PARTIAL]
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
            partial = path.with_name(self._PARTIAL)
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


class _BucketFolder(Folder):
    def __init__(self, location: str, bucket: Any) -> None:
        super().__init__(location)
        self._bucket = bucket
        self._prefix = f"{self}/".removeprefix(f"gs://{bucket.name}/")

    def __truediv__(self, name: str) -> Folder:
        return _BucketFolder(f"{self}/{name}", self._bucket)

    def names(self) -> list[str]:
        with _bucket_errors(f"list {self}"):
            found = [blob.name for blob in self._bucket.list_blobs(prefix=self._prefix)]
        return sorted(name.removeprefix(self._prefix) for name in found if not name.endswith("/"))

    def has(self, name: str) -> bool:
        with _bucket_errors(f"read {self}/{name}"):
            return bool(self._blob(name).exists())

    @contextlib.contextmanager
    def read(self, name: str) -> Iterator[Path]:
        with _bucket_errors(f"read {self}/{name}"), tempfile.NamedTemporaryFile() as file:
            self._blob(name).download_to_file(file)
            file.flush()
            yield Path(file.name)

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[Path]:
        from google.cloud.storage.retry import DEFAULT_RETRY

        with _bucket_errors(f"write {self}/{name}"), tempfile.NamedTemporaryFile() as file:
            yield Path(file.name)
            # There is one writer, so repeating an upload is safe without a precondition.
            self._blob(name).upload_from_filename(file.name, checksum="crc32c", retry=DEFAULT_RETRY)

    def delete(self, name: str) -> None:
        with _bucket_errors(f"delete {self}/{name}"):
            self._bucket.delete_blobs([self._blob(name)], on_error=lambda missing: None)

    def _blob(self, name: str) -> Any:
        return self._bucket.blob(self._prefix + name)


def _connect(bucket: str) -> Any:
    try:
        import google.cloud.storage
    except ModuleNotFoundError as error:
        raise missing_package(error, "train") from error
    with _bucket_errors(f"open gs://{bucket}"):
        try:
            return google.cloud.storage.Client(project=None).bucket(bucket)
        except (IndexError, ValueError) as error:
            raise UsageError(f"gs://{bucket} does not name a bucket: {error}") from error


@contextlib.contextmanager
def _bucket_errors(action: str) -> Iterator[None]:
    from google.api_core.exceptions import GoogleAPIError
    from google.auth.exceptions import GoogleAuthError

    try:
        yield
    except (GoogleAPIError, GoogleAuthError, OSError) as error:
        raise ShardlineError(
            f"cannot {action}: {error}. Check the bucket's name and your access to it "
            "(gcloud auth application-default login)"
        ) from error
