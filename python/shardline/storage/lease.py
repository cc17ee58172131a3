"""The lock on an OUTPUT in a bucket: an object that its holder keeps rewriting.

Every write names the generation that it replaces, so of two runs only one succeeds. A newcomer
takes over an object that stays unchanged for `EXPIRY_SECONDS`, by its own clock. On the holder's
machine it need not wait, because there the holder also keeps a temporary file locked.
"""

import contextlib
import io
import os
import re
import tempfile
import threading
import time
import uuid
from pathlib import Path
from typing import NamedTuple

from google.api_core import exceptions

from shardline._base.console import say
from shardline.errors import ShardlineError
from shardline.storage.bucket import BucketFolder
from shardline.storage.folders import Folder
from shardline.storage.lock import FILE, Lock, in_use, this_process, try_flock

RENEW_SECONDS = 8.0
EXPIRY_SECONDS = 40.0

_ABSENT = 0  # The generation of an object that is not there.
_CONTENT = re.compile(r"([0-9a-f]{32}) (.*)")


class _Holder(NamedTuple):
    generation: int = _ABSENT
    token: str = ""
    name: str = "unknown"


class Lease(Lock):
    def __init__(self, output: Folder) -> None:
        assert isinstance(output, BucketFolder)
        self._output = output
        self._action = f"lock {output}"
        self._token = uuid.uuid4().hex
        self._generation = _ABSENT
        self._renewed_at = 0.0
        self._lost = False
        self._writing = threading.Lock()
        self._released = threading.Event()
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Lock:
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # Without it, the next run here waits for expiry.
                try_flock(stack.enter_context(_sign_of_life(self._token).open("xb")))
                stack.callback(_sign_of_life(self._token).unlink, missing_ok=True)
            while not self._output.request(self._action, self._write):
                self._generation = self._await_expiry()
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
            self._output.request(self._action, self._renew)
        self.raise_if_lost()

    def _await_expiry(self) -> int:
        """Returns the generation to replace. Raises if its holder is alive."""
        holder = self._output.request(self._action, self._read)
        if holder.generation == _ABSENT:
            return _ABSENT
        with contextlib.suppress(OSError), _sign_of_life(holder.token).open("r+b") as file:
            if not try_flock(file):
                raise in_use(self._output, holder.name)
            _sign_of_life(holder.token).unlink()
            return holder.generation

        say(f"Waiting up to {EXPIRY_SECONDS:.0f}s to see if {holder.name} is still working there")
        deadline = _now() + EXPIRY_SECONDS
        while _now() < deadline:
            time.sleep(RENEW_SECONDS / 4)
            latest = self._output.request(self._action, self._read)
            if latest.generation == _ABSENT:
                return _ABSENT
            if latest.generation != holder.generation:
                raise in_use(self._output, latest.name)
        return holder.generation

    def _read(self) -> _Holder:
        blob = self._output.blob(FILE)
        try:
            content = blob.download_as_bytes(retry=None).decode(errors="replace")
        except exceptions.NotFound:
            return _Holder()
        parts = _CONTENT.fullmatch(content)
        return _Holder(int(blob.generation), *(parts.groups() if parts else ()))

    def _write(self) -> bool:
        """False if the object is another run's."""
        blob, started = self._output.blob(FILE), _now()
        # Given a size, the client would draw on the global generator that seeds Keras's weights.
        content = io.BytesIO(f"{self._token} {this_process()}".encode())
        try:
            blob.upload_from_file(content, if_generation_match=self._generation, retry=None)
        except exceptions.PreconditionFailed:
            holder = self._read()
            if holder.token != self._token:
                return False
            self._generation = holder.generation  # The reply to our last write was lost.
            return self._write()
        self._generation, self._renewed_at = blob.generation, started
        return True

    def _renew(self) -> None:
        with self._writing:
            if not (self._lost or self._released.is_set()):
                self._lost = not self._write()

    def _keep_renewing(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            with contextlib.suppress(ShardlineError):  # `confirm` reports it, if it lasts.
                self._output.request(self._action, self._renew, wait=False)

    def _release(self) -> None:
        def delete() -> None:
            self._output.blob(FILE).delete(if_generation_match=self._generation, retry=None)

        self._released.set()
        with self._writing, contextlib.suppress(ShardlineError):  # It will expire.
            if not self._lost:
                self._output.request(self._action, delete, wait=False)


def _sign_of_life(token: str) -> Path:
    return Path(tempfile.gettempdir(), f"shardline-{os.getuid()}-{token}.lock")


def _now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)  # It counts while a laptop sleeps.
