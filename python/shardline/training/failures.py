"""Turns TensorFlow's errors into ones that say what to do."""

import contextlib
import re
import signal
from collections.abc import Iterator

import tensorflow as tf

from shardline.errors import ShardlineError
from shardline.training.console import say

# The native loader's errors reach us as text, inside the traceback of a tf.data generator.
_OURS = re.compile(r"^shardline\.errors\.\w+: (.*)", re.MULTILINE)
_NOISE = ("Graph execution error", "Detected at node", "File ", "<stack", "2 root error")


@contextlib.contextmanager
def explained(dataset: str) -> Iterator[None]:
    try:
        yield
    except (tf.errors.AbortedError, tf.errors.CancelledError, tf.errors.UnavailableError) as error:
        say(f"error: a worker was lost ({_cause(error)}). The same command, on each, resumes")
        # Vertex AI retries a job that ends with this status, and gives up on one that ends with 1.
        raise SystemExit(128 + signal.SIGABRT) from error
    except tf.errors.ResourceExhaustedError as error:
        raise ShardlineError(f"{_cause(error)}. Lower --batch-size or --size") from error
    except tf.errors.OpError as error:
        if ours := _OURS.search(error.message):
            raise ShardlineError(ours[1]) from error
        if "IteratorGetNext" not in error.message:
            raise
        raise ShardlineError(
            f"cannot read {dataset}: {_cause(error)}. Check it with shardline verify"
        ) from error


def _cause(error: tf.errors.OpError) -> str:
    """A graph's error starts with the Python stack that built the node."""
    lines = (re.sub(r"\{\{.*?\}\}", "", line).strip(" .:") for line in error.message.splitlines())
    return next((line for line in lines if line and not line.startswith(_NOISE)), repr(error))
