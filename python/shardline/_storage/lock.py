"""One run at a time in an OUTPUT. A run that was killed never stands in the way of the next."""

import contextlib
import fcntl
import os
import re
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from shardline._base.console import say
from shardline._base.errors import ShardlineError
from shardline._storage.folders import Folder, open_folder

FILE = ".lock"
RENEW_SECONDS = 8.0
EXPIRY_SECONDS = 40.0

_ABSENT = ""  # The version of an object that is not there.
_CONTENT = re.compile(r"([0-9a-f]{32}) (.*)")


class Lock:
    """This base cannot be lost, as on a disk. A `Lease` can."""

    def raise_if_lost(self) -> None:
        """Asks nothing of the storage, so it suits every step."""

    def confirm(self) -> None:
        """Call this before writing."""


def _in_use(output: Folder, holder: str) -> ShardlineError:
    return ShardlineError(
        f"another run ({holder}) is working in {output}. Wait for it, stop it, or choose "
        "another folder"
    )


def _this_process() -> str:
    return f"process {os.getpid()} on {os.uname().nodename}"


def lock_output(output: Folder) -> contextlib.AbstractContextManager[Lock]:
    return Lease(output) if output.is_in_bucket else _on_disk(output)


def _try_flock(file: BinaryIO) -> bool:
    """The kernel frees such a lock when its process ends, however that happens."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def _on_disk(output: Folder) -> Iterator[Lock]:
    path = Path(output.location, FILE)
    made = [folder for folder in path.parents if not os.path.lexists(folder)]
    with output.explained("write", FILE):
        file = _locked_file(path, output)
    try:
        yield Lock()
    finally:
        with file, contextlib.suppress(OSError):
            path.unlink()
            for folder in made:  # A run that was refused leaves nothing.
                folder.rmdir()


def _locked_file(path: Path, output: Folder) -> BinaryIO:
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(path.open("a+b", buffering=0))
            if not _try_flock(file):
                file.seek(0)
                raise _in_use(output, file.read(200).decode(errors="replace") or "starting")
            if os.fstat(file.fileno()).st_nlink:  # Or else its holder has just ended.
                file.truncate(0)
                file.write(_this_process().encode())
                stack.pop_all()
                return file


class _Holder(NamedTuple):
    version: str
    token: str = ""
    name: str = "unknown"


class Lease(Lock):
    """The lock in a bucket: an object that its holder keeps rewriting.

    Every write names the version that it replaces, so of two runs only one succeeds. A newcomer
    takes over an object that stays unchanged for `EXPIRY_SECONDS`, by its own clock. On the
    holder's machine it need not wait, because there the holder also keeps a temporary file locked.
    """

    def __init__(self, output: Folder) -> None:
        self._output = output
        self._without_waiting = open_folder(output.location, outage=0)
        self._token = uuid.uuid4().hex
        self._version = _ABSENT
        self._renewed_at = 0.0
        self._lost = False
        self._writing = threading.Lock()
        self._released = threading.Event()
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Lock:
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # Without it, the next run here waits for expiry.
                _try_flock(stack.enter_context(_sign_of_life(self._token).open("xb")))
                stack.callback(_sign_of_life(self._token).unlink, missing_ok=True)
            while not self._write(self._output):
                self._version = self._await_expiry()
            stack.callback(self._release)
            threading.Thread(target=self._keep_renewing, daemon=True).start()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def raise_if_lost(self) -> None:
        if self._lost:
            raise ShardlineError(
                f"another run took over {self._output} while this one was paused or cut off. "
                "This one has stopped, and leaves the files to it"
            )

    def confirm(self) -> None:
        if _now() - self._renewed_at > EXPIRY_SECONDS / 2:
            self._renew(self._output)
        self.raise_if_lost()

    def _await_expiry(self) -> str:
        """Returns the version to replace. Raises if its holder is alive."""
        holder = _holder_of(self._output)
        if holder.version == _ABSENT:
            return _ABSENT
        with contextlib.suppress(OSError), _sign_of_life(holder.token).open("r+b") as file:
            if not _try_flock(file):
                raise _in_use(self._output, holder.name)
            _sign_of_life(holder.token).unlink()
            return holder.version

        say(f"Waiting up to {EXPIRY_SECONDS:.0f}s to see if {holder.name} is still working there")
        deadline = _now() + EXPIRY_SECONDS
        while _now() < deadline:
            time.sleep(RENEW_SECONDS / 4)
            latest = _holder_of(self._output)
            if latest.version == _ABSENT:
                return _ABSENT
            if latest.version != holder.version:
                raise _in_use(self._output, latest.name)
        return holder.version

    def _write(self, output: Folder) -> bool:
        """False if the object is another run's."""
        started = _now()
        version = output.replace_version(FILE, self._version, f"{self._token} {_this_process()}")
        if version is None:
            holder = _holder_of(output)
            if holder.token != self._token:
                return False
            self._version = holder.version  # The reply to our last write was lost.
            return self._write(output)
        self._version, self._renewed_at = version, started
        return True

    def _renew(self, output: Folder) -> None:
        with self._writing:
            if not (self._lost or self._released.is_set()):
                self._lost = not self._write(output)

    def _keep_renewing(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            with contextlib.suppress(ShardlineError):  # `confirm` reports it, if it lasts.
                self._renew(self._without_waiting)

    def _release(self) -> None:
        self._released.set()
        # A daemon thread may be waiting out an outage in `confirm`. The lease then expires.
        if self._writing.acquire(timeout=RENEW_SECONDS):
            with contextlib.suppress(ShardlineError):
                self._without_waiting.delete(FILE, self._version)
            self._writing.release()


def _holder_of(output: Folder) -> _Holder:
    text, version = output.read_version(FILE)
    parts = _CONTENT.fullmatch(text)
    return _Holder(version, *(parts.groups() if parts else ()))


def _sign_of_life(token: str) -> Path:
    return Path(tempfile.gettempdir(), f"shardline-{os.getuid()}-{token}.lock")


def _now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)  # It counts while a laptop sleeps.
