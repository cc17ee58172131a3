"""The few messages of onnx.proto that a graph needs. The onnx package takes 0.5 s to import."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from shardline._base.arrays import Array

MICROSOFT = "com.microsoft"
TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int16": 5, "int64": 7}

Attribute = int | float | Sequence[int]


def node(
    kind: str, inputs: Iterable[str], output: str, domain: str, attributes: Mapping[str, Attribute]
) -> bytes:
    described = [_attribute(name, value) for name, value in attributes.items()]
    return _fields({1: list(inputs), 2: output, 4: kind, 5: described, 7: domain})


def tensor(name: str, value: Array, is_apart: bool) -> bytes:
    """One that `is_apart` has no values, and the runtime must be given them."""
    values: dict[int, Any] = (
        {13: _fields({1: "location", 2: name}), 14: 1} if is_apart else {9: value.tobytes()}
    )
    return _fields({1: list(value.shape), 2: TYPES[value.dtype.name], 8: name, **values})


def model(nodes: list[bytes], constants: list[bytes], shape: Sequence[int], output: str) -> bytes:
    """Its input is `pixels`, in uint8."""
    sides = _fields({1: [_fields({1: side}) for side in shape]})
    pixels = _fields({1: "pixels", 2: _fields({1: _fields({1: TYPES["uint8"], 2: sides})})})
    graph = _fields({1: nodes, 2: "dinov2", 5: constants, 11: pixels, 12: _fields({1: output})})
    return _fields({1: 8, 7: graph, 8: [_fields({2: 17}), _fields({1: MICROSOFT, 2: 1})]})


def _attribute(name: str, value: Attribute) -> bytes:
    if isinstance(value, float):
        return _fields({1: name, 20: 1}) + bytes([2 << 3 | 5]) + np.float32(value).tobytes()
    if isinstance(value, int):
        return _fields({1: name, 3: value, 20: 2})
    return _fields({1: name, 8: list(value), 20: 7})


def _fields(values: Mapping[int, int | str | bytes | list[Any]]) -> bytes:
    """By their numbers. A list is a repeated field."""
    parts = []
    for number, value in values.items():
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, int):
                parts += [_varint(number << 3), _varint(each % 2**64)]
            else:
                content = each.encode() if isinstance(each, str) else each
                parts += [_varint(number << 3 | 2), _varint(len(content)), content]
    return b"".join(parts)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
