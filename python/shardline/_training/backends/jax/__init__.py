"""The trainer on JAX, where every host runs the whole program."""

import contextlib

from shardline._training.backends.jax.failures import explained
from shardline._training.backends.jax.hardware import detect

__all__ = ["detect", "explained", "seeded"]


def seeded(seed: int) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()  # JAX has no global generator.
