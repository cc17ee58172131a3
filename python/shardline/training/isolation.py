"""Runs a function in a process of its own. Keras takes one framework for a process's whole life."""

import contextlib
import functools
import multiprocessing.connection
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from shardline.errors import ShardlineError, UsageError, missing_package

_T = TypeVar("_T")
_Listener = Callable[[Any], object]


def call(
    prepare: Callable[[], None], function: Callable[..., _T], listeners: Sequence[_Listener] = ()
) -> _T:
    """`function` is unpickled after `prepare` has run. Its arguments call `listeners` here."""
    work = [_pickled(prepare), _pickled(function)]
    ours, theirs = multiprocessing.connection.Pipe()
    command = [sys.executable, "-m", __name__, str(theirs.fileno())]
    # In its own session it gets each signal once, from us.
    child = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=2, pass_fds=[theirs.fileno()], start_new_session=True
    )
    theirs.close()
    try:
        with ours:
            ours.send((sys.path, *work, len(listeners)))
            while (message := _receive(ours, child))[0] == "call":
                listeners[message[1]](message[2])
                ours.send(None)
    except BaseException:
        child.terminate()  # A trainer saves first.
        raise
    finally:
        child.wait()
        if child.stdin:
            child.stdin.close()
    if message[0] == "raise":
        raise message[1]
    result: _T = message[1]
    return result


def _pickled(function: Callable[..., Any]) -> bytes:
    try:
        import cloudpickle  # Unlike pickle, it takes closures and a notebook's functions.

        return bytes(cloudpickle.dumps(function))
    except ModuleNotFoundError as error:
        raise missing_package(error, "jax") from error
    except (pickle.PicklingError, TypeError) as error:
        raise UsageError(
            f"with JAX the model's function must go to another process, but {error}. Define it at "
            "the top of a module"
        ) from error


def _receive(connection: Any, child: "subprocess.Popen[bytes]") -> Any:
    try:
        return connection.recv()
    except (EOFError, ConnectionError):
        raise ShardlineError(
            f"a process of the run ended with status {child.wait()}, perhaps for lack of memory. "
            "The same command resumes"
        ) from None


def _serve(connection: Any) -> None:
    def tell(listener: int, value: Any) -> None:
        connection.send(("call", listener, value))
        connection.recv()

    sys.path[:], prepare, function, listeners = connection.recv()
    try:
        pickle.loads(prepare)()
        proxies = (functools.partial(tell, number) for number in range(listeners))
        answer = "return", pickle.loads(function)(*proxies)
    except ShardlineError as error:
        # Some subclasses cannot be unpickled, or only with Keras.
        kind = next(k for k in type(error).__mro__ if k.__module__ == ShardlineError.__module__)
        answer = "raise", kind(str(error))
    except Exception:
        answer = "raise", RuntimeError(f"in another process of the run:\n{traceback.format_exc()}")
    with contextlib.suppress(ConnectionError):
        connection.send(answer)


def _die_with_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_die_with_parent, daemon=True).start()
    _serve(multiprocessing.connection.Connection(int(sys.argv[1])))
