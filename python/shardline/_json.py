r"""Paths and class names in JSON, where each byte that is not UTF-8 is written \xNN.

The twin of EscapeBytes in cpp/shardline/base/text.h, for hosts without the native module.
In Python such bytes are lone surrogates, as `os.fsdecode` gives them.
"""

import os
import re

_ESCAPE = r"x(5[cC]|[89a-fA-F][0-9a-fA-F])"


def escape(name: str | os.PathLike[str]) -> str:
    text = re.sub(rf"\\(?={_ESCAPE})", r"\\x5c", os.fspath(name))
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def unescape(text: str) -> str:
    raw = re.sub(rb"\\" + _ESCAPE.encode(), lambda m: bytes([int(m[1], 16)]), text.encode())
    return raw.decode("utf-8", "surrogateescape")
