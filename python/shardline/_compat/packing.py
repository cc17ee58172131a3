"""Pack's options as JSON, for callers of the engine's own steps."""

import json
from typing import Any

from shardline._base import escapes
from shardline.commands import pack

__all__ = ["options_to_json", "pack"]


def options_to_json(**options: Any) -> str:
    """Pack's options as the engine reads them."""
    return json.dumps(escapes.plain_arguments(options))
