"""Placement, compilation and the exchange between hosts, once for each framework.

A back end is a package with `detect`, `explained` and `seeded`. `base` has what `detect` returns.
The arithmetic is elsewhere, in `step` and `scoring`.
"""

import importlib
from typing import Any


def current() -> Any:
    """The back end of the framework that Keras was loaded on."""
    name = importlib.import_module("keras").backend.backend()
    return importlib.import_module(f"{__name__}.{name}")
