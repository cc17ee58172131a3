"""Messages for the person watching, on stderr."""

import contextlib
import os
import re
import select
import stat
import sys
import time
from collections.abc import Iterator

from shardline import _engine

_TERMINAL_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")  # Not tabs and line ends.
_CLEAR_LINE = "\r\x1b[K"


def printable(name: str) -> str:
    r"""Control characters, and bytes that are not UTF-8, as \xNN."""
    return str(_engine.native().printable(name.encode("utf-8", "surrogateescape")))


def spreadsheet_text(text: str) -> str:
    """Neither a terminal nor a spreadsheet acts on the result: a formula gets an apostrophe."""
    text = _TERMINAL_CONTROL.sub(lambda match: printable(match[0]), text)
    risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if risky else text


def duration(seconds: float) -> str:
    return str(_engine.native().duration(seconds))


class _Pulse:
    """What this process is doing. Whatever takes long says something, or asks a `Ticker`."""

    def __init__(self) -> None:
        self.message = ""
        self.is_waiting = False  # For the chief, which may be busy on its own.

    def beat(self, message: str) -> None:
        self.message = message
        _engine.native().heartbeat()


pulse = _Pulse()


def refresh_seconds() -> float:
    """How often progress is shown: a terminal rewrites one line, and a log keeps them all."""
    return 0.5 if sys.stderr.isatty() else 15


class Ticker:
    """Paces a progress line, which is first due at once."""

    def __init__(self) -> None:
        self._interval = refresh_seconds()
        self._next = 0.0

    def due(self) -> bool:
        _engine.native().heartbeat()
        if time.monotonic() < self._next:
            return False
        self._next = time.monotonic() + self._interval
        return True


def say(message: str, passing: bool = False) -> None:
    """On a terminal, the next message overwrites a passing one. One that is lost is no error."""
    pulse.beat(message)
    show(message, passing)


def show(message: str, passing: bool = False) -> None:
    """As `say`, but it is no sign of progress."""
    with contextlib.suppress(OSError):
        if sys.stderr.isatty():
            sys.stderr.write(_CLEAR_LINE + printable(message) + ("" if passing else "\n"))
        else:
            sys.stderr.write(printable(message) + "\n")
        sys.stderr.flush()


def clear_progress() -> None:
    """Or else what is next printed on stdout would run on from a passing line."""
    if sys.stderr is not None and sys.stderr.isatty():
        show("", passing=True)


@contextlib.contextmanager
def redirected(descriptor: int, target: int) -> Iterator[None]:
    """For native code and child processes too."""
    with contextlib.ExitStack() as undo:
        with contextlib.suppress(OSError):  # Either may be closed.
            usual = os.dup(descriptor)
            undo.callback(os.close, usual)
            os.dup2(target, descriptor)
            undo.callback(os.dup2, usual, descriptor)
        yield


def native_prints_on_stderr() -> contextlib.AbstractContextManager[None]:
    """Stdout is for the result alone, but libraries such as Gloo print there from C++."""
    return redirected(1, 2)


def reader_has_left() -> bool:
    """Whether stderr is a pipe that nobody reads any more."""
    poll = select.poll()
    poll.register(2, select.POLLERR)
    closed = any(events & select.POLLERR for _, events in poll.poll(0))
    return closed and stat.S_ISFIFO(os.fstat(2).st_mode)
