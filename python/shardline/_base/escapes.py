r"""Paths and class names in JSON, where each byte that is not UTF-8 is written \xNN.

In Python such bytes are lone surrogates, as `os.fsdecode` gives them.
"""

import datetime
import math
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any

from shardline import _engine
from shardline._base.errors import UsageError


class Number(str):
    """As it was typed, since its column may turn out to be text."""


def escape(name: str | os.PathLike[str]) -> str:
    return str(_engine.native().escape(os.fspath(name).encode("utf-8", "surrogateescape")))


def unescape(text: str) -> str:
    return str(_engine.native().unescape(text), "utf-8", "surrogateescape")


def plain_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Keyword arguments as values that JSON holds. The engine judges their types."""
    plain = {}
    for name, value in arguments.items():
        try:
            plain[name] = _plain(value)
        except TypeError as error:
            raise UsageError(f"{name}= cannot take {error}") from None
    return plain


def _plain(value: Any) -> Any:
    if isinstance(value, str | bytes | os.PathLike):
        return escape(os.fsdecode(value))
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds()}s"
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars, and a column of pandas.
        value = value.tolist()
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {escape(str(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not hasattr(value, "columns"):  # A table yields its header.
        return [_plain(item) for item in value]
    raise TypeError(f"a {type(value).__name__}")
