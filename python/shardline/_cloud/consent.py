"""The question that comes before any paid job."""

import contextlib
import sys

from shardline._base.console import say
from shardline._base.errors import ShardlineError


def ask() -> None:
    print("Start, and pay for it? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = ""
    with contextlib.suppress(EOFError, OSError, RuntimeError):  # There is nobody to ask.
        answer = input()  # Unlike sys.stdin, this reaches a notebook's reader.
    if answer.strip().lower() not in ("y", "yes"):
        say("")
        raise ShardlineError("nothing was started. Answer y, or add --yes (in Python, yes=True)")
