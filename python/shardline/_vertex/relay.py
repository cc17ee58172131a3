"""Passes a trainer's progress to whoever follows its job, who cannot see its stderr."""

import contextlib
import threading
from collections.abc import Iterator

from shardline._base.console import printable, pulse
from shardline._base.errors import ShardlineError
from shardline._run_folder import RunFolder
from shardline._training.backends.cluster import cluster_from_environment

PAUSE_SECONDS = 30.0


@contextlib.contextmanager
def relaying_progress(output: str) -> Iterator[None]:
    """On a replica. It says nothing itself, since that would count as progress."""
    ended = threading.Event()

    def relay() -> None:
        folder, sent = RunFolder(output, outage=0), ""
        while not ended.wait(PAUSE_SECONDS):
            if (message := pulse.message) != sent:
                with contextlib.suppress(ShardlineError):
                    folder.write_text("progress", printable(message))
                    sent = message
        if sent:
            with contextlib.suppress(ShardlineError):
                folder.delete("progress")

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
