"""Messages for the person watching, on stderr."""

import contextlib
import datetime
import os
import re
import select
import stat
import sys
import time
from collections.abc import Iterator

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\udc80-\udcff]")
_TERMINAL_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")  # Not tabs and line ends.
_CLEAR_LINE = "\r\x1b[K"


def printable(name: str) -> str:
    r"""Control characters, and bytes that are not UTF-8, as \xNN."""
    return _UNPRINTABLE.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", name)


def spreadsheet_text(text: str) -> str:
    """Neither a terminal nor a spreadsheet acts on the result: a formula gets an apostrophe."""
    text = _TERMINAL_CONTROL.sub(lambda match: printable(match[0]), text)
    risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if risky else text


def duration(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


class Ticker:
    """Paces a progress line, which is first due at once."""

    def __init__(self) -> None:
        self._interval = 0.5 if sys.stderr.isatty() else 15
        self._next = 0.0

    def due(self) -> bool:
        if time.monotonic() < self._next:
            return False
        self._next = time.monotonic() + self._interval
        return True


def say(message: str, passing: bool = False) -> None:
    """On a terminal, the next message overwrites a passing one. One that is lost is no error."""
    with contextlib.suppress(OSError):
        if sys.stderr.isatty():
            sys.stderr.write(_CLEAR_LINE + printable(message) + ("" if passing else "\n"))
        else:
            sys.stderr.write(printable(message) + "\n")
        sys.stderr.flush()


@contextlib.contextmanager
def native_prints_on_stderr() -> Iterator[None]:
    """Stdout is for the result alone, but libraries such as Gloo print there from C++."""
    with contextlib.ExitStack() as undo:
        with contextlib.suppress(OSError):  # Either may be closed.
            stdout = os.dup(1)
            undo.callback(os.close, stdout)
            os.dup2(2, 1)
            undo.callback(os.dup2, stdout, 1)
        yield


def reader_has_left() -> bool:
    """Whether stderr is a pipe that nobody reads any more."""
    poll = select.poll()
    poll.register(2, select.POLLERR)
    closed = any(events & select.POLLERR for _, events in poll.poll(0))
    return closed and stat.S_ISFIFO(os.fstat(2).st_mode)
