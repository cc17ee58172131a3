"""Random numbers as functions of a key, which is a pair of 32-bit integers."""

import contextlib
import random
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import keras
import numpy as np
from keras import ops

from shardline._base.arrays import Tensor

_INT32 = np.iinfo(np.int32)
_SEEDING = threading.RLock()  # Python's and NumPy's generators belong to the whole process.


def split(key: Tensor) -> list[Tensor]:
    """Two independent keys."""
    return list(ops.unstack(_bits((2, 2), key), 2))


def fold_in(key: Tensor, number: int) -> Tensor:
    return ops.stack([_bits((), key), ops.convert_to_tensor(number, "int32")])


def uniform(shape: tuple[int, ...], key: Tensor) -> Tensor:
    return keras.random.uniform(shape, dtype="float32", seed=_Fixed(key))


def _bits(shape: tuple[int, ...], key: Tensor) -> Tensor:
    """Without the offset that randint adds, these are the bits of TensorFlow's own key splits."""
    drawn = keras.random.randint(shape, _INT32.min, _INT32.max, "int32", _Fixed(key))
    return ops.bitwise_xor(drawn, ops.convert_to_tensor(_INT32.min, "int32"))


class _Fixed(keras.random.SeedGenerator):
    """Hands a key to `keras.random`. It keeps no state, so it needs no variable."""

    def __init__(self, key: Tensor) -> None:
        self.key = ops.cast(key, "uint32" if keras.backend.backend() == "jax" else "int32")

    def next(self, ordered: bool = True) -> Tensor:
        return self.key


class Scope(keras.StatelessScope):
    """Gives a key to each generator that is drawn from, and notes what variables are assigned.

    That includes the generator behind an unseeded `keras.random` call, which no model lists.
    """

    def __init__(
        self,
        values: Iterable[tuple[keras.Variable, Tensor]],
        key_for: Callable[[keras.Variable], Tensor],
        initialize_variables: bool = False,
    ) -> None:
        super().__init__(values, collect_losses=True, initialize_variables=initialize_variables)
        self.assigned: dict[int, list[Tensor]] = defaultdict(list)  # By the variable's id.
        self._key_for = key_for

    def get_current_value(self, variable: keras.Variable) -> Tensor:
        is_generator = tuple(variable.shape) == (2,) and "int" in variable.dtype
        if is_generator and super().get_current_value(variable) is None:
            super().add_update((variable, ops.cast(self._key_for(variable), variable.dtype)))
        return super().get_current_value(variable)

    def add_update(self, update: tuple[keras.Variable, Tensor]) -> None:
        variable, value = update
        self.assigned[id(variable)].append(value)
        super().add_update(update)


def zero_key(_: keras.Variable) -> Tensor:
    return ops.zeros((2,), "int32")


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators of Python, NumPy and Keras, and then puts them back."""
    with _SEEDING, contextlib.ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        # A model's function may discard Keras's generator, and a step cannot make another.
        restore.callback(_global_generator)
        generator = _global_generator()
        restore.callback(generator.assign, generator.numpy())
        random.seed(seed)
        np.random.seed(seed)
        generator.assign(np.array([seed, 0], generator.dtype))
        yield


def _global_generator() -> keras.Variable:
    """The state that an unseeded `keras.random` call draws from. Keras makes it on first use."""
    drawn_from = []

    def note(variable: keras.Variable) -> Tensor:
        drawn_from.append(variable)
        return zero_key(variable)

    with Scope([], note, initialize_variables=True):
        keras.random.uniform(())
    return drawn_from[0]
