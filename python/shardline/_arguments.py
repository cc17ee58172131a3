"""Turns the loading API's arguments, NumPy's among them, into plain values or a `UsageError`."""

import contextlib
import numbers
import operator
import os
import reprlib
from collections.abc import Collection
from typing import Any

from shardline._base.errors import UsageError, did_you_mean

_LARGEST_SIDE = 2**14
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


def fraction(name: str, value: Any) -> float:
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number: Any = value
        if 0 <= number <= 1:
            return float(number)
    raise UsageError(f"{name} is {value!r}; it must be a number from 0 to 1")


def size(name: str, value: Any) -> tuple[int, int]:
    """(height, width), from that or from the side of a square."""
    height, width = value if isinstance(value, tuple | list) and len(value) == 2 else (value, value)
    try:
        return whole(name, height, 1, _LARGEST_SIDE), whole(name, width, 1, _LARGEST_SIDE)
    except UsageError:
        raise UsageError(
            f"{name} is {value!r}; it must be a whole number from 1 to {_LARGEST_SIDE}, or two of "
            "them as (height, width)"
        ) from None


def vector(name: str, value: Any, kinds: str, dtype: str, wanted: str) -> Any:
    """A NumPy copy of a list that is not empty, and whose items are of one of NumPy's `kinds`."""
    import numpy as np

    if not isinstance(value, str | bytes):
        with contextlib.suppress(TypeError, ValueError):
            array = np.asarray(value if hasattr(value, "__array__") else list(value))
            if array.ndim == 1 and array.size > 0 and array.dtype.kind in kinds:
                return array.astype(dtype)
    raise UsageError(f"{name} is {reprlib.repr(value)}; it must be {wanted}")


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
