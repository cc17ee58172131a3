"""The native loader's batches as a `tf.data.Dataset` that can always be left.

TensorFlow calls a generator on its own threads and cannot cancel the call. So the generator never
waits long: while it has no batch it yields an empty one, marked to be dropped. And a thread that is
in Python when the interpreter ends aborts or hangs the process, so at exit a gate in the graph
closes, and no further call is made.

All of this runs one batch at a time, and so limits a large host. A function that only passes its
arguments on costs tf.data nothing, while any other wakes its thread pool.
"""

import atexit
import functools
import os
import signal
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from shardline import _engine
from shardline._base.errors import ShardlineError
from shardline._tf import records as tf_records
from shardline.loading import Batch, Batches

_HEARTBEAT_SECONDS = 0.2
_STALL_SECONDS = 1  # After this long without a batch, Ctrl-C ends the wait.
_QUIET_SECONDS = 0.2  # For a call that has passed the gate to arrive, or a finished one to leave.

Arrays = tuple[Any, ...]

_running: set[Batches] = set()  # Those that a thread of TensorFlow's is waiting for.
_last_call = 0.0


def dataset(
    start: Callable[[], Batches],
    convert: Callable[[Batch], Arrays],
    signature: tuple[tf.TensorSpec, ...],
) -> tf.data.Dataset:
    """Calls `start` for each pass. Gives what `convert` makes of each batch, unless it is empty."""
    _close_gate_at_exit(os.getpid())
    empty = tuple(np.zeros([0, *s.shape[1:]], s.dtype.as_numpy_dtype) for s in signature)

    def marked() -> Iterator[Arrays]:
        for batch in _with_heartbeat(start()):
            arrays = empty if batch is None else convert(batch)
            yield len(arrays[0]) > 0, *arrays

    def unmarked(_: tf.Tensor, *tensors: tf.Tensor) -> Any:
        for tensor, spec in zip(tensors, signature, strict=True):
            tensor.set_shape(spec.shape)
        return tf.nest.pack_sequence_as(signature, tensors)

    any_length = (tf.TensorSpec([None, *s.shape[1:]], s.dtype) for s in signature)
    source = tf.data.Dataset.from_generator(
        marked, output_signature=(tf.TensorSpec([], tf.bool), *any_length)
    )
    gated = tf.data.Dataset.choose_from_datasets([source], _gate(), stop_on_empty_dataset=True)
    return gated.filter(lambda is_wanted, *_: is_wanted).map(unmarked)


def never_waiting(start: Callable[[], Iterator[Batch]]) -> tf.data.Dataset:
    """For batches that are always at hand. They have the shapes and types of the first."""
    signature = Batch(*(tf.TensorSpec(part.shape, part.dtype) for part in next(start())))
    return dataset(lambda: _AtHand(start()), tuple, signature)


class _AtHand(Batches):
    def __init__(self, batches: Iterator[Batch]) -> None:
        self._batches = batches

    def wait(self, seconds: float) -> bool:
        return True

    def __next__(self) -> Batch:
        return next(self._batches)

    def close(self) -> None:
        self._batches = iter(())


def _with_heartbeat(batches: Batches) -> Iterator[Batch | None]:
    while True:
        since, interrupts = time.monotonic(), _interrupts()
        while not _wait(batches):
            # The main thread may be waiting inside TensorFlow, where it cannot handle a signal.
            if _interrupts() > interrupts and time.monotonic() - since > _STALL_SECONDS:
                raise ShardlineError("loading was interrupted")
            yield None
        if (batch := next(batches, None)) is None:
            return
        yield batch


def _wait(batches: Batches) -> bool:
    global _last_call
    _running.add(batches)
    try:
        return batches.wait(_HEARTBEAT_SECONDS)
    finally:
        _last_call = time.monotonic()
        _running.discard(batches)


def _interrupts() -> int:
    """A count that rises with each Ctrl-C, unless the program handles that signal itself."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return 0
    count: int = _engine.native().count_interrupts()
    return count


def _exit_flag() -> tf.Tensor:
    """A variable that exists once Python is exiting. It goes by name, so no graph captures it."""
    return tf.raw_ops.VarHandleOp(dtype=tf.bool, shape=[], shared_name="shardline_exiting")


def _gate() -> tf.data.Dataset:
    """Zeros until Python exits, and then errors. An end would call the generator's finaliser."""

    def let_through(zero: tf.Tensor) -> tf.Tensor:
        running = ~tf.raw_ops.VarIsInitializedOp(resource=_exit_flag())
        with tf.control_dependencies(
            [tf.raw_ops.Assert(condition=running, data=["Python is exiting"])]
        ):
            return tf.identity(zero)

    zeros = tf.data.Dataset.from_tensors(tf.constant(0, tf.int64)).repeat()
    return tf_records.sleeping(zeros, 0).map(let_through)  # Sleeping notices a cancellation.


@functools.cache
def _close_gate_at_exit(process: int) -> None:
    def close() -> None:
        if os.getpid() != process or not tf.executing_eagerly():
            return
        with tf.device("CPU:0"):
            tf.raw_ops.AssignVariableOp(resource=_exit_flag(), value=True)
        closed = time.monotonic()
        while _running or time.monotonic() < max(closed, _last_call) + _QUIET_SECONDS:
            time.sleep(0.01)

    atexit.register(close)
