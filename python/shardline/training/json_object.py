"""JSON as it was decoded, before it is given a shape."""

from collections.abc import Mapping
from typing import Any, TypeAlias  # noqa: TID251

# From the engine, or from a file that another release may have written.
JsonObject: TypeAlias = Mapping[str, Any]
