"""Names for the kinds of array that the trainer passes round."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]  # On the host.
Tensor: TypeAlias = Any  # Of whichever framework Keras runs on.

# By name, or in the model's own order, which is all that the first release recorded.
Weights: TypeAlias = Mapping[str, Array] | Sequence[Array]
