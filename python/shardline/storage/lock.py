"""One run at a time in an OUTPUT. A run that was killed never stands in the way of the next."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from shardline.errors import ShardlineError
from shardline.storage.folders import Folder

FILE = ".lock"


class Lock:
    """This base cannot be lost, as on a disk. A `Lease` can."""

    def raise_if_lost(self) -> None:
        """Asks nothing of the storage, so it suits every step."""

    def confirm(self) -> None:
        """Call this before writing."""


def in_use(output: Folder, holder: str) -> ShardlineError:
    return ShardlineError(
        f"another run ({holder}) is working in {output}. Wait for it, stop it, or choose "
        "another folder"
    )


def this_process() -> str:
    return f"process {os.getpid()} on {os.uname().nodename}"


def lock_output(output: Folder) -> contextlib.AbstractContextManager[Lock]:
    if output.location.startswith("gs://"):
        from shardline.storage.lease import Lease

        return Lease(output)
    return _on_disk(output)


def try_flock(file: BinaryIO) -> bool:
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
    try:
        file = _locked_file(path, output)
    except OSError as error:
        raise ShardlineError(
            f"cannot write {path}: {error.strerror or error}. "
            "Check the path, its permissions and the free space"
        ) from error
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
            if not try_flock(file):
                file.seek(0)
                raise in_use(output, file.read(200).decode(errors="replace") or "starting")
            if os.fstat(file.fileno()).st_nlink:  # Or else its holder has just ended.
                file.truncate(0)
                file.write(this_process().encode())
                stack.pop_all()
                return file
