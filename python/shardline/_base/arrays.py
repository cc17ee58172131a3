"""Names for the kinds of array that are passed round."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from numpy.typing import NDArray

if TYPE_CHECKING:
    import jax
    import tensorflow as tf

Array: TypeAlias = NDArray[Any]  # On the host, of any element type.
Tensor: TypeAlias = Union["tf.Tensor", "jax.Array"]  # Of whichever framework Keras runs on.

# By name, or in the model's own order, which is all that the first release recorded.
Weights: TypeAlias = Mapping[str, Array] | Sequence[Array]
