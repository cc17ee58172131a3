"""The trainer on JAX, where every host runs the whole program."""

import contextlib
import re
from collections.abc import Iterator

import jax

from shardline._base.errors import first_line
from shardline._training.backends.base import lost_worker, out_of_memory
from shardline._training.backends.jax.hardware import detect

__all__ = ["detect", "explained", "seeded"]

_LOST = re.compile("^(ABORTED|CANCELLED|DEADLINE_EXCEEDED|UNAVAILABLE)|Gloo|NCCL")


@contextlib.contextmanager
def explained(dataset: str) -> Iterator[None]:
    """Turns JAX's errors into ones that say what to do."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:  # The latter as a result is read.
        if str(error).startswith("RESOURCE_EXHAUSTED"):
            raise out_of_memory(first_line(error)) from error
        if _LOST.search(first_line(error)):
            raise lost_worker(first_line(error)) from error
        raise


def seeded(seed: int) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()  # JAX has no global generator.
