"""Changes a model for the length of a call only, as it may be one that the caller keeps.

Calls may overlap: replicas are traced in threads that take turns, even in the middle of a model.
"""

import contextlib
import functools
import inspect
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar

import keras

from shardline._base.arrays import Tensor

Change = tuple[object, str, object]  # An object, its attribute, and a value.

_LOCK = threading.Lock()
_users: Counter[tuple[int, str]] = Counter()  # By the object's id and the attribute.
_originals: dict[tuple[int, str], object] = {}
_listeners: ContextVar[tuple[Callable[[keras.Operation, Tensor, Tensor], None], ...]] = ContextVar(
    "listeners", default=()
)


@contextlib.contextmanager
def overridden(changes: Iterable[Change]) -> Iterator[None]:
    """The first of overlapping calls makes a change, and the last undoes it."""
    by_key = {(id(change[0]), change[1]): change for change in changes}
    with _LOCK:
        first = {key: change for key, change in by_key.items() if key not in _users}
        _originals.update({key: getattr(owner, name) for key, (owner, name, _) in first.items()})
        _users.update(by_key.keys())
        for change in first.values():
            setattr(*change)
    try:
        yield
    finally:
        with _LOCK:
            _users.subtract(by_key.keys())
            # In the same order, as a layer passes `trainable` to its parts.
            for key, (owner, name, _) in by_key.items():
                if not _users[key]:
                    del _users[key]
                    _restore(owner, name, _originals.pop(key))


@contextlib.contextmanager
def recording(
    operations: Mapping[str, keras.Operation], inputs: bool = False
) -> Iterator[dict[str, Tensor]]:
    """The last output, or input, of each that this thread runs, in the order that they finished."""
    paths = {id(operation): path for path, operation in operations.items()}
    outputs: dict[str, Tensor] = {}

    def record(operation: keras.Operation, given: Tensor, output: Tensor) -> None:
        if (path := paths.get(id(operation))) is not None:
            outputs.pop(path, None)
            outputs[path] = given if inputs else output

    token = _listeners.set((*_listeners.get(), record))
    try:
        with overridden((op, "call", _announced(op)) for op in operations.values()):
            yield outputs
    finally:
        _listeners.reset(token)


def _announced(operation: keras.Operation) -> Callable[..., Tensor]:
    call = operation.call

    @functools.wraps(call)
    def announce(*arguments: object, **keywords: object) -> Tensor:
        output = call(*arguments, **keywords)
        for listener in _listeners.get():
            listener(operation, next(iter([*arguments, *keywords.values()]), None), output)
        return output

    return announce


def _restore(owner: object, name: str, value: object) -> None:
    if inspect.ismethod(value) and value.__func__ is getattr(type(owner), name, None):
        del vars(owner)[name]
    else:
        setattr(owner, name, value)
