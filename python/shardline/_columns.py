"""The columns that `pack --keep-columns` carried, from the lines of a dataset's sources/."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardline._base.escapes import Number


def read(sources: Iterable[dict[str, Any]]) -> dict[str, NDArray[Any]]:
    cells: dict[str, list[Any]] = {}
    records = 0
    for records, source in enumerate(sources, start=1):
        for name, value in source.get("columns", {}).items():
            column = cells.setdefault(name, [])
            column += [None] * (records - 1 - len(column)) + [value]
    return {
        name: _array(column + [None] * (records - len(column))) for name, column in cells.items()
    }


def _array(cells: list[Any]) -> NDArray[Any]:
    kinds = {type(cell) for cell in cells}
    if kinds == {bool}:
        return np.array(cells)
    if kinds - {type(None)} == {Number}:
        whole = [int(cell) for cell in cells if cell and cell.lstrip("-").isdigit()]
        if len(whole) == len(cells) and max(map(abs, whole)) < 2**63:
            return np.array(whole, np.int64)
        if max(map(abs, whole), default=0) <= 2**53:  # A longer id would lose digits.
            return np.array([float(cell or "nan") for cell in cells])
    array = np.empty(len(cells), object)
    for i, cell in enumerate(cells):
        array[i] = str(cell) if isinstance(cell, str) else _with_numbers(cell)
    return array


def _with_numbers(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_numbers(item) for item in value]
    if isinstance(value, dict):
        return {key: _with_numbers(item) for key, item in value.items()}
    return json.loads(value) if isinstance(value, Number) else value
