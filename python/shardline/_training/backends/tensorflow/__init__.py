"""The trainer on `tf.distribute`."""

import contextlib
import errno
import os
import re
import tempfile
from collections.abc import Iterator

import tensorflow as tf

from shardline._base.errors import ShardlineError, UnavailableError
from shardline._training.backends.base import lost_worker, out_of_memory
from shardline._training.backends.tensorflow.hardware import detect

__all__ = ["detect", "explained", "seeded"]

# The native loader's errors reach us as text, inside the traceback of a tf.data generator.
_OURS = re.compile(r"^shardline\.(\w+Error): (.*)", re.MULTILINE)
_NOISE = ("Graph execution error", "Detected at node", "File ", "<stack", "2 root error")
_LOST = (tf.errors.AbortedError, tf.errors.CancelledError, tf.errors.UnavailableError)


@contextlib.contextmanager
def explained(dataset: str) -> Iterator[None]:
    """Turns TensorFlow's errors into ones that say what to do."""
    try:
        yield
    except _LOST as error:
        raise lost_worker(_cause(error)) from error
    except tf.errors.ResourceExhaustedError as error:
        if os.strerror(errno.ENOSPC) in error.message:  # TensorFlow writes only temporary files.
            raise ShardlineError(
                f"there is no room left in {tempfile.gettempdir()}. Set TMPDIR to a folder with "
                "more, and the same command resumes"
            ) from error
        raise out_of_memory(_cause(error)) from error
    except tf.errors.OpError as error:
        if ours := _OURS.search(error.message):
            kind = UnavailableError if ours[1] == UnavailableError.__name__ else ShardlineError
            raise kind(ours[2]) from error
        if "Cannot parse tensor from proto" in error.message:  # A constant that found no room.
            raise out_of_memory() from error
        if "IteratorGetNext" not in error.message:
            raise
        raise ShardlineError(
            f"cannot read {dataset}: {_cause(error)}. Check it with shardline verify"
        ) from error


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For a model whose first weights come from tf.random. The caller's seed is set again."""
    before, _ = tf.compat.v1.get_seed(None)
    tf.random.set_seed(seed)
    try:
        yield
    finally:
        tf.random.set_seed(before)


def _cause(error: tf.errors.OpError) -> str:
    """A graph's error starts with the Python stack that built the node."""
    lines = (re.sub(r"\{\{.*?\}\}", "", line).strip(" .:") for line in error.message.splitlines())
    return next((line for line in lines if line and not line.startswith(_NOISE)), repr(error))
