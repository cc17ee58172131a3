"""Turns the loading API's arguments, NumPy's among them, into plain values or a `UsageError`."""

import contextlib
import numbers
import operator
import os
from collections.abc import Collection
from typing import Any

from shardline.errors import UsageError, did_you_mean

_LONGEST_SECONDS = 1e9  # As good as for ever, and within reach of the engine's clock.


def choice(name: str, value: object, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return str(value)
    hint = did_you_mean(str(value), choices)
    raise UsageError(f"{name} is {value!r}; choose from {', '.join(choices)}{hint}")


def whole(name: str, value: Any, low: int, high: int) -> int:
    with contextlib.suppress(TypeError):
        if low <= (number := operator.index(value)) <= high:
            return int(number)
    raise UsageError(f"{name} is {value!r}; it must be a whole number from {low} to {high}")


def flag(name: str, value: object) -> bool:
    if not isinstance(value, str | bytes):  # "false" would be true.
        with contextlib.suppress(TypeError, ValueError):
            return bool(value)
    raise UsageError(f"{name} is {value!r}; it must be True or False")


def seconds(name: str, value: object) -> float:
    with contextlib.suppress(OverflowError):
        if isinstance(value, numbers.Real) and float(value) >= 0:
            return min(float(value), _LONGEST_SECONDS)
    raise UsageError(f"{name} is {value!r}; it must be a number of seconds, 0 or more")


def path(name: str, value: Any) -> bytes:
    try:
        return os.fsencode(value)
    except (TypeError, UnicodeError) as error:
        raise UsageError(f"{name} is {value!r}; it must be a folder or a gs:// path") from error


def record_ids(ids: Any, records: int) -> list[int]:
    try:
        found = [int(number) for number in ids]
    except (TypeError, ValueError, OverflowError) as error:
        raise UsageError(f"ids must be a list of record numbers: {error}") from error
    for number in found:
        if not 0 <= number < records:
            raise UsageError(f"there is no record {number}; ids run from 0 to {records - 1}")
    return found
