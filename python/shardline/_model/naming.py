"""Names for a model's layers and weights that are the same each time it is built.

Keras's own will not do, as it numbers unnamed layers through the life of the process.
"""

import itertools
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import keras

from shardline._base.arrays import Weights

_Member: TypeAlias = keras.Layer | keras.Variable


class Part(NamedTuple):
    path: str  # Empty for the model, or like "encoder/blocks/0/".
    layer: keras.Layer
    weights: dict[str, keras.Variable]  # Those that no sublayer holds, by their whole name.
    is_leaf: bool


def walk(model: keras.Layer) -> list[Part]:
    """Every layer once, each before its sublayers."""
    seen = {id(model)}

    def visit(layer: keras.Layer, path: str) -> list[Part]:
        members = list(_members(layer))
        weights = {id(weight) for weight in layer.weights}
        below: list[Part] = []
        own: dict[str, keras.Variable] = {}
        labels: set[str] = set()
        # The last are weights that the layer keeps in no attribute of its own.
        for label, member in [*members, *((_stem(w.name), w) for w in layer.weights)]:
            is_layer = isinstance(member, keras.Layer)
            if id(member) in seen or not (is_layer or id(member) in weights):
                continue
            seen.add(id(member))
            labels.add(label := _unused(label, labels))
            if is_layer:
                below += visit(member, f"{path}{label}/")
            else:
                own[path + label] = member
        is_leaf = not any(isinstance(member, keras.Layer) for _, member in members)
        return [Part(path, layer, own, is_leaf), *below]

    return visit(model, "")


def weight_names(model: keras.Layer) -> list[str]:
    """In the order of `model.weights`."""
    names = {id(weight): name for part in walk(model) for name, weight in part.weights.items()}
    return [names[id(weight)] for weight in model.weights]


def match(saved: Sequence[str], names: Sequence[str]) -> Sequence[str] | None:
    """The saved name for each of `names`, or None if they are not the same weights."""
    known = set(names)
    if set(saved) == known:
        return names

    def renumbered(old: str, new: str) -> bool:  # By a counter in the model's own code.
        return old not in known and re.sub(r"_?\d+", "", old) == re.sub(r"_?\d+", "", new)

    in_order = len(saved) == len(names) and all(
        old == new or old.isdigit() or renumbered(old, new)  # A number alone is a position.
        for old, new in zip(saved, names, strict=True)
    )
    return saved if in_order else None


def difference(saved: Weights, names: Sequence[str]) -> str:
    """Why they do not match, in words."""
    if not isinstance(saved, Mapping) or "0" in saved:
        return f"there were {len(saved)} weights, and now {len(names)}"
    gone = next((name for name in saved if name not in names), None)
    return f"{gone} is gone" if gone else f"{next(n for n in names if n not in saved)} is new"


def is_graph(layer: keras.Layer) -> bool:
    """Whether it is a Sequential or Functional model, whose layers Keras itself connects."""
    return isinstance(layer, keras.Sequential | keras.Function)


def _members(layer: keras.Layer) -> Iterator[tuple[str, _Member]]:
    """Labelled sublayers and variables. Some come twice, and then the first label is better."""
    if is_graph(layer):
        yield from ((_label(child), child) for child in layer.layers)
    held = [
        (attribute, keys, member)
        for attribute, value in vars(layer).items()
        for keys, member in _contents(value)
    ]
    # A private collection may be Keras's bookkeeping, which differs by backend and version.
    unnamed = []
    for attribute, keys, member in held:
        if keys and attribute.startswith("_"):
            unnamed.append(member)
        else:
            yield "/".join([attribute.lstrip("_"), *keys]), member
    yield from ((_label(child), child) for child in unnamed if isinstance(child, keras.Layer))


def _contents(
    value: object, keys: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], _Member]]:
    if isinstance(value, _Member):
        yield keys, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _contents(item, (*keys, str(key)))


def _label(layer: keras.Layer) -> str:
    """Its name, without the number if Keras chose it."""
    name: str = layer.name
    automatic = _stem(name).replace("_", "") == type(layer).__name__.replace("_", "").lower()
    return _stem(name) if automatic else name


def _stem(name: str) -> str:
    return re.sub(r"_\d+$", "", name)


def _unused(label: str, taken: Container[str]) -> str:
    numbered = (f"{label}_{n}" if n else label for n in itertools.count())
    return next(candidate for candidate in numbered if candidate not in taken)
