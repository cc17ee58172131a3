"""Safetensors files, mapped into memory. The library would copy them, and hides their offsets."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shardline._base.arrays import Array

_TYPES = {"F32": "<f4", "U8": "u1"}


class TensorFile(NamedTuple):
    content: Array
    tensors: dict[str, Array]  # Views of the content.
    offsets: dict[str, int]

    @classmethod
    def map(cls, path: Path) -> "TensorFile":
        """Raises KeyError, TypeError or ValueError for another kind of file."""
        file = cls(np.asarray(np.memmap(path, mode="r")), {}, {})
        start = 8 + int(file.content[:8].view("<u8")[0])
        if start >= len(file.content):
            raise ValueError(f"{path} is not a safetensors file")
        for name, entry in dict(json.loads(file.content[8:start].tobytes())).items():
            if name != "__metadata__":
                first, end = (start + offset for offset in entry["data_offsets"])
                values = file.content[first:end].view(_TYPES[entry["dtype"]])
                file.tensors[name], file.offsets[name] = values.reshape(entry["shape"]), first
        return file
