"""Messages for the person watching, on stderr."""

import re
import sys

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\udc80-\udcff]")
_CLEAR_LINE = "\r\x1b[K"


def printable(name: str) -> str:
    r"""Control characters, and bytes that are not UTF-8, as \xNN."""
    return _UNPRINTABLE.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", name)


def say(message: str, passing: bool = False) -> None:
    """On a terminal, the next message overwrites a passing one."""
    if sys.stderr.isatty():
        sys.stderr.write(_CLEAR_LINE + printable(message) + ("" if passing else "\n"))
    else:
        sys.stderr.write(printable(message) + "\n")
    sys.stderr.flush()
