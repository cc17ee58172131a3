"""Placement, compilation and the exchange between hosts, once for each framework.

`base` says what a back end provides. The arithmetic is elsewhere, in `step` and `scoring`.
"""

from typing import TYPE_CHECKING

from shardline._model.startup import loaded_backend

if TYPE_CHECKING:
    from shardline._training.backends.base import Backend


def current() -> "Backend":
    """The back end of the framework that Keras was loaded on."""
    if loaded_backend() == "jax":
        from shardline._training.backends import jax

        return jax
    from shardline._training.backends import tensorflow

    return tensorflow
