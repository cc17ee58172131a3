"""Passes a trainer's progress to whoever follows its job, who cannot see its stderr."""

import contextlib
import threading
from collections.abc import Iterator

from shardline._base.console import printable, pulse
from shardline.errors import ShardlineError
from shardline.storage.folders import open_folder
from shardline.training.backends.cluster import cluster_from_environment
from shardline.vertex.files import PROGRESS_FILE

PAUSE_SECONDS = 30.0


@contextlib.contextmanager
def relaying_progress(output: str) -> Iterator[None]:
    """On a replica. It says nothing itself, since that would count as progress."""
    ended = threading.Event()

    def relay() -> None:
        folder, sent = None, ""
        while not ended.wait(PAUSE_SECONDS):
            if (message := pulse.message) != sent:
                with contextlib.suppress(ShardlineError):
                    folder = folder or open_folder(output, outage=0)
                    folder.write_text(PROGRESS_FILE, printable(message))
                    sent = message
        if folder:
            with contextlib.suppress(ShardlineError):
                folder.delete(PROGRESS_FILE)

    cluster = cluster_from_environment()
    if cluster and not cluster.is_chief:
        yield
        return
    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
