"""A folder in Cloud Storage, through Google's client: a TPU Pod's coordinator has no other."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import requests
from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError, RefreshError, TransportError
from google.cloud.storage import Blob, Bucket
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
from google.cloud.storage.retry import DEFAULT_RETRY

from shardline.cloud.buckets import open_bucket
from shardline.errors import ShardlineError, UnavailableError, UsageError
from shardline.storage.folders import Folder
from shardline.storage.outage import Outage

_T = TypeVar("_T")

_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 10
_RESUME_UPLOAD_SECONDS = 20  # After that, an upload starts again.
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_TRANSIENT_ERRORS = (
    ConnectionError,
    DataCorruption,
    TransportError,
    exceptions.RetryError,
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
)


class BucketFolder(Folder):
    def __init__(self, location: str, outage: Outage, bucket: Bucket | None = None) -> None:
        super().__init__(location)
        self.outage = outage
        name, _, self._prefix = f"{self}/".removeprefix("gs://").partition("/")
        self._bucket = bucket or self.request(f"open gs://{name}", lambda: _connect(name))

    def __truediv__(self, name: str) -> Folder:
        return BucketFolder(f"{self}/{name}", self.outage, self._bucket)

    def names(self) -> list[str]:
        def list_all() -> list[str]:
            return [blob.name for blob in self._bucket.list_blobs(prefix=self._prefix, retry=None)]

        found = self.request(f"list {self}", list_all)
        return sorted(name.removeprefix(self._prefix) for name in found if not name.endswith("/"))

    def has(self, name: str) -> bool:
        return bool(self.request(f"read {self}/{name}", lambda: self.blob(name).exists(retry=None)))

    @contextlib.contextmanager
    def read(self, name: str) -> Iterator[Path]:
        action = f"read {self}/{name}"
        with _scratch_file(action) as path:
            self.request(action, lambda: self.blob(name).download_to_filename(path, retry=None))
            yield path

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[Path]:
        def worth_resuming(error: Exception) -> bool:
            if transient := _is_transient(error):
                self.outage.failed(action, error)
            return transient

        def upload() -> None:
            # There is one writer, so repeating an upload is safe without a precondition.
            resume = DEFAULT_RETRY.with_predicate(worth_resuming).with_timeout(
                min(self.outage.remaining, _RESUME_UPLOAD_SECONDS)
            )
            self.blob(name).upload_from_filename(str(path), checksum="crc32c", retry=resume)

        action = f"write {self}/{name}"
        with _scratch_file(action) as path:
            yield path
            self.request(action, upload)

    def delete(self, name: str) -> None:
        def delete_if_there() -> None:
            with contextlib.suppress(exceptions.NotFound):
                self.blob(name).delete(retry=None)

        self.request(f"delete {self}/{name}", delete_if_there)

    def blob(self, name: str) -> Blob:
        return self._bucket.blob(self._prefix + name)

    def request(self, action: str, attempt: Callable[[], _T], wait: bool = True) -> _T:
        """Repeats `attempt` for as long as the outage may last, or without `wait` tries it once."""
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                result = attempt()
            except (exceptions.GoogleAPIError, GoogleAuthError, DataCorruption, OSError) as error:
                if not _is_transient(error):
                    raise ShardlineError(
                        f"cannot {action}: {error}. Check the bucket's name and your access to it "
                        "(gcloud auth application-default login)"
                    ) from error
                cause = error.cause if isinstance(error, exceptions.RetryError) else error
                self.outage.failed(action, cause)
                if not (wait and self.outage.remaining):
                    raise UnavailableError(
                        f"cannot {action}: {cause}. Run the same command once the bucket answers"
                    ) from error
                time.sleep(min(pause, self.outage.remaining))
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            else:
                self.outage.succeeded()
                return result


def _connect(name: str) -> Bucket:
    try:
        return open_bucket(name)
    except (IndexError, ValueError) as error:
        raise UsageError(f"gs://{name} does not name a bucket: {error}") from error


@contextlib.contextmanager
def _scratch_file(action: str) -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "content")
    except OSError as error:
        raise ShardlineError(f"cannot {action}: {error}. Check the free space in TMPDIR") from error


def _is_transient(error: Exception) -> bool:
    if isinstance(error, exceptions.GoogleAPICallError):
        return error.code in _TRANSIENT_STATUSES
    if isinstance(error, InvalidResponse):  # In the middle of an upload.
        return error.response.status_code in _TRANSIENT_STATUSES
    if isinstance(error, RefreshError):
        return bool(error.retryable) or isinstance(error.__cause__, TransportError)
    return isinstance(error, _TRANSIENT_ERRORS)
