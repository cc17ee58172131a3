"""The trainer on JAX, where every host runs the whole program."""

import contextlib

from shardline.training.backends.jax.failures import explained
from shardline.training.backends.jax.hardware import detect

seeded = contextlib.nullcontext  # JAX has no global generator.

__all__ = ["detect", "explained", "seeded"]
