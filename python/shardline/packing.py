"""`shardline pack`, from Python."""

import json
import numbers
import os
from collections.abc import Mapping
from typing import Any

from shardline import _engine, _json


def pack(
    source: str | os.PathLike[str],
    dataset: str | os.PathLike[str],
    *,
    progress: bool = True,
    **options: Any,
) -> dict[str, Any]:
    """Packs class folders or a label file on this machine, and returns what `pack --json` prints.

    Options are the command's flags with `_` for `-`, such as `resize=256`, `overwrite=True` or
    `split={"train": 0.9, "validation": 0.1}`. Progress and warnings go to stderr.
    """
    request = options_to_json(source=source, dataset=dataset, **options)
    report: dict[str, Any] = json.loads(_engine.native().pack(request, progress))
    report["classes"] = [_json.unescape(name) for name in report["classes"]]
    return report


def options_to_json(**options: Any) -> str:
    """Pack's options as the engine reads them."""
    return json.dumps(_plain(options))


def _plain(value: Any) -> Any:
    if isinstance(value, str | bytes | os.PathLike):
        return _json.escape(os.fsdecode(value))
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, numbers.Real) and not isinstance(value, bool):  # NumPy's too
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return value
