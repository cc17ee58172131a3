"""Names for the kinds of value that are passed round."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

# From the engine, or from a file that another release may have written.
JsonObject: TypeAlias = Mapping[str, Any]

ModelFunction: TypeAlias = Callable[..., Any]  # From (num_classes, size) to a Keras model.
Callback: TypeAlias = Callable[[dict[str, float]], object]  # Gets each epoch's figures.
