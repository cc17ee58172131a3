"""Keeps Beam's tracebacks out of the terminal, where they would bury the one line that matters."""

import contextlib
import io
import logging
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

from shardline._base import progress
from shardline._base.console import say
from shardline._base.errors import ShardlineError
from shardline._dataflow.service import is_cause

_STDERR = 2
_ERROR = "JOB_MESSAGE_ERROR: "


@contextlib.contextmanager
def beam_log() -> Iterator[Path]:
    """Logs to a file, which is kept if a failure's message refers to it.

    Only Dataflow's job states and messages are shown.
    """
    descriptor, name = tempfile.mkstemp(prefix="shardline-beam-", suffix=".log")
    os.close(descriptor)
    file = logging.FileHandler(name, encoding="utf-8", errors="backslashreplace")
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    console = _Console()
    console.addFilter(_is_job_news)
    root = logging.getLogger()
    root.addHandler(file)
    root.addHandler(console)
    logging.getLogger("apache_beam.runners.dataflow.dataflow_runner").setLevel(logging.INFO)
    # These two stay, for Beam goes on complaining while Python exits.
    root.addHandler(logging.NullHandler())
    threading.excepthook = lambda failure: root.error("A thread failed", exc_info=failure.exc_value)
    keep = False
    try:
        yield Path(name)
    except ShardlineError as error:
        keep = name in str(error)
        raise
    finally:
        root.removeHandler(console)
        root.removeHandler(file)
        file.close()
        if not keep:
            Path(name).unlink()


@contextlib.contextmanager
def stderr_to(log: Path) -> Iterator[None]:
    """For this process and those it starts: workers print their tracebacks besides logging them.

    Only the lines of a `Progress` still reach the terminal.
    """
    usual, terminal = sys.stderr, os.fdopen(os.dup(_STDERR), "w", errors="backslashreplace")
    with log.open("ab") as file:
        os.dup2(file.fileno(), _STDERR)
    sys.stderr = _ByThread(lambda thread: terminal if thread.name == progress.THREAD else usual)
    try:
        yield
        sys.stderr = usual
    except BaseException:
        # Tasks of a failed job may run on in this process, and fail in their turn.
        main = threading.main_thread()
        sys.stderr = _ByThread(lambda thread: usual if thread is main else io.StringIO())
        raise
    finally:
        usual.flush()
        os.dup2(terminal.fileno(), _STDERR)
        terminal.close()


class _ByThread:
    """A stream that is another one for each thread."""

    def __init__(self, stream_for: Callable[[threading.Thread], TextIO]) -> None:
        self._stream_for = stream_for

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream_for(threading.current_thread()), name)


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        for line in record.getMessage().splitlines():
            say(line)


def _is_job_news(record: logging.LogRecord) -> bool:
    is_readable = record.levelno < logging.ERROR or is_cause(_text_of(record.getMessage()))
    return record.funcName == "poll_for_job_completion" and is_readable


def first_cause(log: Path) -> str | None:
    """Dataflow sends the cause and then "Workflow failed", and Beam raises only the last."""
    lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
    return next(filter(is_cause, (_text_of(line) for line in lines if _ERROR in line)), None)


def _text_of(message: str) -> str:
    return message.partition(_ERROR)[2]
