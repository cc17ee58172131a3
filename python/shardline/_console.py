"""Messages for the person watching, on stderr."""

import contextlib
import os
import re
import select
import stat
import sys

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\udc80-\udcff]")
_CLEAR_LINE = "\r\x1b[K"


def printable(name: str) -> str:
    r"""Control characters, and bytes that are not UTF-8, as \xNN."""
    return _UNPRINTABLE.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", name)


def say(message: str, passing: bool = False) -> None:
    """On a terminal, the next message overwrites a passing one. One that is lost is no error."""
    with contextlib.suppress(OSError):
        if sys.stderr.isatty():
            sys.stderr.write(_CLEAR_LINE + printable(message) + ("" if passing else "\n"))
        else:
            sys.stderr.write(printable(message) + "\n")
        sys.stderr.flush()


def reader_has_left() -> bool:
    """Whether stderr is a pipe that nobody reads any more."""
    poll = select.poll()
    poll.register(2, select.POLLERR)
    closed = any(events & select.POLLERR for _, events in poll.poll(0))
    return closed and stat.S_ISFIFO(os.fstat(2).st_mode)
