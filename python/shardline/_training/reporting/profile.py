"""`--profile`: a trace of some steps, for TensorBoard."""

import contextlib
import tempfile

from shardline._base.console import say
from shardline._base.errors import ShardlineError
from shardline._storage.folders import Folder, open_folder
from shardline._training.backends.base import Devices

_STEPS = 5  # At least. The trace covers whole calls.


class Profile:
    """It begins after the first call, which compiles."""

    def __init__(self, hardware: Devices, logs: Folder | None) -> None:
        """Without `logs` it does nothing."""
        self._hardware, self._logs = hardware, logs
        self._tracing = contextlib.ExitStack()
        self._traced: int | None = None  # Steps.

    def stepped(self, steps: int) -> None:
        if not self._logs:
            return
        if self._traced is None:
            self._traced = 0
            scratch = self._tracing.enter_context(tempfile.TemporaryDirectory())
            self._tracing.callback(self._store, open_folder(scratch), self._logs)
            self._tracing.enter_context(self._hardware.profiling(scratch))
            return
        self._traced += steps
        if self._traced >= _STEPS:
            self.finish()

    def finish(self) -> None:
        self._logs = None
        self._tracing.close()

    def _store(self, scratch: Folder, logs: Folder) -> None:
        try:
            scratch.copy_to(logs, scratch.names())
        except ShardlineError as error:
            say(f"warning: the trace is lost: {error}")
        else:
            say(f"Traced {self._traced} steps. With xprof installed: tensorboard --logdir {logs}")
