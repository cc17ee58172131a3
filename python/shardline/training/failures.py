"""Turns TensorFlow's errors into ones that say what to do."""

import contextlib
import re
from collections.abc import Iterator

import tensorflow as tf

from shardline.errors import ShardlineError

# The native loader's errors reach us as text, inside the traceback of a tf.data generator.
_OURS = re.compile(r"^shardline\.errors\.\w+: (.*)", re.MULTILINE)


@contextlib.contextmanager
def explained(dataset: str) -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        if ours := _OURS.search(error.message):
            raise ShardlineError(ours[1]) from error
        advice = _advice(error, dataset)
        if advice is None:
            raise
        raise ShardlineError(f"{_cause(error.message)}. {advice}") from error


def _advice(error: Exception, dataset: str) -> str | None:
    errors = tf.errors
    if isinstance(error, errors.ResourceExhaustedError):
        return "Memory ran out: lower --batch-size or --size"
    if isinstance(error, errors.DataLossError | errors.NotFoundError | errors.OutOfRangeError):
        return f"Check the dataset with: shardline verify {dataset}"
    if isinstance(error, errors.UnavailableError | errors.AbortedError | errors.CancelledError):
        return "A worker was lost. The same command, on every worker, resumes"
    return None


def _cause(message: str) -> str:
    """A graph's error starts with the Python stack that built the node."""
    lines = (re.sub(r"\{\{.*?\}\}", "", line).strip() for line in message.splitlines())
    noise = ("Graph execution error", "Detected at node", "File ", "<stack", "2 root error")
    return next((line for line in lines if line and not line.startswith(noise)), message)
