"""Names for the kinds of value that are passed round."""

import zipfile
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Union

if TYPE_CHECKING:
    import jax
    import tensorflow as tf
    from numpy.typing import NDArray

# From the engine, or from a file that another release may have written.
JsonObject: TypeAlias = Mapping[str, Any]

ModelFunction: TypeAlias = Callable[..., Any]  # From (num_classes, size) to a Keras model.
Callback: TypeAlias = Callable[[dict[str, float]], object]  # Gets each epoch's figures.

Array: TypeAlias = "NDArray[Any]"  # On the host, of any element type.
Tensor: TypeAlias = Union["tf.Tensor", "jax.Array"]  # Of whichever framework Keras runs on.

# By name, or in the model's own order, which is all that the first release recorded.
Weights: TypeAlias = Mapping[str, Array] | Sequence[Array]

# What NumPy raises as it reads a file of arrays that is cut short or corrupt.
DAMAGED_NPZ = (EOFError, KeyError, NotImplementedError, ValueError, zipfile.BadZipFile)
