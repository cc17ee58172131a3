"""Runs a function in a process of its own. Keras takes one framework for a process's whole life."""

import contextlib
import functools
import importlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, Pipe
from typing import NamedTuple, TypeVar, cast

from shardline._base.environment import python_command
from shardline._base.errors import ShardlineError, UsageError, missing_package

_T = TypeVar("_T")
_Value = TypeVar("_Value")


class _Call(NamedTuple):
    """The child asks for this, and waits. Its last message is an `_Outcome`."""

    listener: int
    value: object


class _Outcome(NamedTuple):
    result: object = None
    error: Exception | None = None


def call(
    prepare: Callable[[], None],
    function: Callable[..., _T],
    listeners: Sequence[Callable[[_Value], object]] = (),
) -> _T:
    """`function` is unpickled after `prepare` has run. Its arguments call `listeners` here."""
    work = [_pickled(prepare), _pickled(function)]
    ours, theirs = Pipe()
    command = python_command(__name__, str(theirs.fileno()))
    # In its own session it gets each signal once, from us.
    child = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=2, pass_fds=[theirs.fileno()], start_new_session=True
    )
    theirs.close()
    try:
        with ours:
            ours.send((sys.path, *work, len(listeners)))
            while isinstance(message := _receive(ours, child), _Call):
                listeners[message.listener](cast(_Value, message.value))
                ours.send(None)
    except BaseException:
        child.terminate()  # A trainer saves first.
        raise
    finally:
        child.wait()
        if child.stdin:
            child.stdin.close()
    if message.error:
        raise message.error
    return cast(_T, message.result)


def _pickled(function: Callable[..., object]) -> bytes:
    try:
        import cloudpickle  # Unlike pickle, it takes closures and a notebook's functions.

        return bytes(cloudpickle.dumps(function))
    except ImportError as error:
        raise missing_package(error, "jax") from error
    except (pickle.PicklingError, TypeError) as error:
        raise UsageError(
            f"with JAX the model's function must go to another process, but {error}. Define it at "
            "the top of a module"
        ) from error


def _receive(connection: Connection, child: "subprocess.Popen[bytes]") -> _Call | _Outcome:
    try:
        return cast(_Call | _Outcome, connection.recv())
    except (EOFError, ConnectionError):
        raise ShardlineError(
            f"a process of the run ended with status {child.wait()}, perhaps for lack of memory. "
            "The same command resumes"
        ) from None


def serve(descriptor: int) -> None:
    """The child's side of `call`."""
    threading.Thread(target=_die_with_parent, daemon=True).start()
    connection = Connection(descriptor)

    def tell(listener: int, value: object) -> None:
        connection.send(_Call(listener, value))
        connection.recv()

    sys.path[:], prepare, function, listeners = connection.recv()
    try:
        pickle.loads(prepare)()
        proxies = (functools.partial(tell, number) for number in range(listeners))
        outcome = _Outcome(pickle.loads(function)(*proxies))
    except ShardlineError as error:
        # Some subclasses cannot be unpickled, or only with Keras.
        kind = next(k for k in type(error).__mro__ if k.__module__ == ShardlineError.__module__)
        outcome = _Outcome(error=kind(str(error)))
    except Exception:
        trace = traceback.format_exc()
        outcome = _Outcome(error=RuntimeError(f"in another process of the run:\n{trace}"))
    with contextlib.suppress(ConnectionError):
        connection.send(outcome)


def _die_with_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    # Under its own name, since the parent knows its classes by that.
    importlib.import_module(__spec__.name).serve(int(sys.argv[1]))
