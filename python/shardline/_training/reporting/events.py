"""Scalars for TensorBoard. Failing to write them never ends a run."""

import contextlib
import fnmatch
import time
from collections.abc import Iterator, Mapping

from shardline._base.console import say
from shardline._base.errors import ShardlineError, import_extra
from shardline._storage.folders import Folder

_FILE = "events.out.tfevents.{}.shardline"
_PROTOS, _RECORDS = "tensorboard.compat.proto.event_pb2", "tensorboard.summary.writer.record_writer"


class EventLog:
    def __init__(self, folder: Folder | None) -> None:
        """Without `folder`, as on workers other than the chief, it does nothing."""
        self._folder = folder
        self._pending: list[dict[str, object]] = []
        self._is_behind = False

    def add(self, step: int, scalars: Mapping[str, float]) -> None:
        if self._folder:
            values = [{"tag": tag, "simple_value": value} for tag, value in scalars.items()]
            self._pending.append(
                {"wall_time": time.time(), "step": step, "summary": {"value": values}}
            )

    def flush(self) -> None:
        """Each flush is a new file, since an object in a bucket cannot grow."""
        if not (self._folder and self._pending):
            return
        now = time.time()
        with self._tolerating_failure():
            protos, records = import_extra("train", _PROTOS, _RECORDS)
            with self._folder.create(_FILE.format(f"{now:.6f}")) as path, path.open("wb") as file:
                writer = records.RecordWriter(file)
                for event in ({"wall_time": now, "file_version": "brain.Event:2"}, *self._pending):
                    writer.write(protos.Event(**event).SerializeToString())
            self._pending.clear()

    def discard(self) -> None:
        """Deletes the files of earlier runs."""
        if self._folder:
            with self._tolerating_failure():
                for name in fnmatch.filter(self._folder.names(), _FILE.format("*")):
                    self._folder.delete(name)

    @contextlib.contextmanager
    def _tolerating_failure(self) -> Iterator[None]:
        """What was not written goes with the next flush."""
        warned, self._is_behind = self._is_behind, False
        try:
            yield
        except ShardlineError as error:
            self._is_behind = True
            if not warned:
                say(f"warning: training goes on, but TensorBoard's logs are behind: {error}")
