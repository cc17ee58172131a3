"""Rows from Python as a source: written to a temporary label file, one at a time."""

import contextlib
import io
import json
import math
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from shardline import _engine
from shardline._base import escapes
from shardline._base.errors import ShardlineError, UsageError

Rows = Iterable[Any]

_FILE = "shardline-rows"  # The engine knows it by this name.
_NAME_KEYS = ("path", "file_name", "filename")


@contextlib.contextmanager
def as_source(source: Any, flags: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The arguments that stand for `source` and `flags`, for as long as the context lasts."""
    if isinstance(source, str | bytes | os.PathLike) or not _holds_rows(source):
        yield {**flags, "source": source}
        return
    if flags.get("runner") == "dataflow" or flags.get("project"):
        raise UsageError(
            "Dataflow cannot read rows from this process. Write them to a CSV file in a bucket, "
            "or pack them here into a gs:// dataset"
        )
    with tempfile.TemporaryDirectory(prefix="shardline-") as folder:
        keys = _write(source, Path(folder, _FILE), flags)
        defaults = {"root": Path.cwd(), "keep_columns": "all"}
        if "group" in keys and not flags.get("group_by_path"):
            defaults["group_by"] = "group"
        given = {key: value for key, value in flags.items() if value is not None}
        yield {**defaults, **given, "source": Path(folder, _FILE)}


def _holds_rows(source: Any) -> bool:
    return hasattr(source, "to_batches") or isinstance(source, Iterable)


def _write(rows: Any, path: Path, flags: Mapping[str, Any]) -> list[str]:
    """Returns the first row's keys."""
    first: list[str] = []
    with contextlib.ExitStack() as files:
        table = files.enter_context(path.open("wb"))
        images = files.enter_context(Path(f"{path}.images").open("wb"))
        for number, row in enumerate(_each_row(rows), start=1):
            cells = _cells(row, number)
            for key in {"label", "labels", str(flags.get("label_column"))} & cells.keys():
                cells[key] = _label(cells[key])
            _move_image(cells, number, images, str(flags.get("path_column") or "path"))
            _append(table, json.dumps(_plain(cells)).encode() + b"\n")
            first = first or list(cells)
    if not first:
        raise UsageError("there are no rows to pack. Has a generator been read once already?")
    return first


def _append(file: BinaryIO, data: bytes) -> None:
    try:
        file.write(data)
    except OSError as error:
        raise ShardlineError(
            f"cannot hold the rows in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a "
            "folder with room for them and their images"
        ) from error


def _each_row(rows: Any) -> Iterator[Any]:
    if hasattr(rows, "itertuples"):  # pandas
        for values in rows.itertuples(index=False, name=None):
            yield dict(zip(rows.columns, values, strict=True))
    elif hasattr(rows, "iter_rows"):  # Polars
        yield from rows.iter_rows(named=True)
    elif hasattr(rows, "to_batches"):  # Arrow
        for batch in rows.to_batches(max_chunksize=256):
            yield from batch.to_pylist()
    elif isinstance(rows, Mapping):
        raise UsageError("the source is one dict. Give a list of them, one for each image")
    else:
        yield from rows


def _cells(row: Any, number: int) -> dict[str, Any]:
    if hasattr(row, "_asdict"):
        row = row._asdict()
    if isinstance(row, tuple | list) and 2 <= len(row) <= 3:
        row = dict(zip(("path", "label", "split"), row, strict=False))
    if isinstance(row, str | os.PathLike):
        raise UsageError(
            "a row is a path. Give several sources as a list, or each image as "
            '{"path": ..., "label": ...}'
        )
    if not isinstance(row, Mapping):
        raise UsageError(
            f"row {number} is a {type(row).__name__}. Give a dict with path or bytes, and label"
        )
    return {str(key): value for key, value in row.items() if not _is_missing(value)} | {
        key: None for key in ("group", "label") if key in row and _is_missing(row[key])
    }


def _label(value: Any) -> Any:
    """As plain data, so that bytes or an array are not taken for the image."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bytes):
        return os.fsdecode(value)
    # pandas turns whole numbers into floats as soon as one is missing.
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float) and math.isnan(value)
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")


def _move_image(cells: dict[str, Any], number: int, images: BinaryIO, path_key: str) -> None:
    """Leaves a name and a place in `images` in its stead, if the row holds its image."""
    for key, value in list(cells.items()):
        if isinstance(value, Mapping) and value.keys() == {"bytes", "path"}:  # Hugging Face's
            cells.setdefault(path_key, value["path"])
            cells[key] = value["bytes"]
            if cells[key] is None:
                del cells[key]
    holders = [key for key, value in cells.items() if _is_image(value)]
    if not holders:
        return
    named = [key for key in ("bytes", "image") if key in holders] or holders
    if len(named) > 1:
        raise UsageError(f"row {number} has an image in each of {', '.join(named)}. Keep one")
    encoded = _encoded(cells[named[0]])
    for key in holders:
        del cells[key]
    names = [cells.pop(key, None) for key in (path_key, *_NAME_KEYS)]
    cells[path_key] = next(filter(None, names), f"row-{number}")
    cells["@stored"] = [images.tell(), len(encoded), _engine.native().version_of(encoded)]
    _append(images, encoded)


def _is_image(value: Any) -> bool:
    is_array = getattr(value, "ndim", 0) in (2, 3)
    return (
        isinstance(value, bytes | bytearray | memoryview) or is_array or hasattr(value, "getbands")
    )


def _encoded(image: Any) -> bytes:
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if hasattr(image, "getbands"):  # Pillow's
        file = io.BytesIO()
        is_for_png = image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
        image.save(file, "PNG" if is_for_png else "TIFF", exif=image.getexif())
        return file.getvalue()
    import numpy as np

    array = np.asarray(image)
    height, width, bands = np.atleast_3d(array).shape
    if array.dtype not in (np.uint8, np.uint16) or bands not in (1, 3):
        raise UsageError(
            f"an array of {array.dtype} and shape {array.shape} is no image. Give uint8 or uint16, "
            "as [height, width] or [height, width, 3]"
        )
    header = f"P{5 if bands == 1 else 6} {width} {height} {np.iinfo(array.dtype).max}\n"
    return header.encode() + array.astype(array.dtype.newbyteorder(">")).tobytes()


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bytes):
        value = os.fsdecode(value)
    if isinstance(value, str | os.PathLike):
        return escapes.escape(value)
    if isinstance(value, Mapping):
        return {escapes.escape(str(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item) for item in value]
    if _is_missing(value):
        return None
    is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_number else str(value)
