"""Keeps Beam's tracebacks out of the terminal, where they would bury the one line that matters."""

import contextlib
import logging
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from shardline.cloud.dataflow import is_cause
from shardline.errors import ShardlineError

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
    console = logging.StreamHandler()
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
    """For this process and those it starts: workers print their tracebacks besides logging them."""
    terminal = os.dup(_STDERR)
    with log.open("ab") as file:
        os.dup2(file.fileno(), _STDERR)
    try:
        yield
    except BaseException:
        # Tasks of a failed job may run on in this process, and fail in their turn.
        sys.stderr = _MainThreadOnly(sys.stderr)
        raise
    finally:
        sys.stderr.flush()
        os.dup2(terminal, _STDERR)
        os.close(terminal)


class _MainThreadOnly:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        on_main_thread = threading.current_thread() is threading.main_thread()
        return self._stream.write(text) if on_main_thread else len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _is_job_news(record: logging.LogRecord) -> bool:
    is_readable = record.levelno < logging.ERROR or is_cause(_text_of(record.getMessage()))
    return record.funcName == "poll_for_job_completion" and is_readable


def first_cause(log: Path) -> str | None:
    """Dataflow sends the cause and then "Workflow failed", and Beam raises only the last."""
    lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
    return next(filter(is_cause, (_text_of(line) for line in lines if _ERROR in line)), None)


def _text_of(message: str) -> str:
    return message.partition(_ERROR)[2]
