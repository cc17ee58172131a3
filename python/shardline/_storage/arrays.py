"""Files of named arrays in a folder."""

import zipfile
from collections.abc import Mapping

import numpy as np

from shardline._base.arrays import Array
from shardline._storage.folders import Folder

# What NumPy raises as it reads a file of arrays that is cut short or corrupt.
DAMAGED_NPZ = (EOFError, KeyError, NotImplementedError, ValueError, zipfile.BadZipFile)


def read_arrays(folder: Folder, name: str) -> dict[str, Array]:
    with folder.read(name) as path, path.open("rb") as file:
        return dict(np.load(file))


def write_arrays(folder: Folder, name: str, arrays: Mapping[str, Array]) -> None:
    with folder.create(name) as path, path.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]
