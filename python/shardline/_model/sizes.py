"""An image's size as options and model cards hold it: one side, or a height and a width."""

from collections.abc import Sequence
from typing import TypeAlias

Size: TypeAlias = int | Sequence[int]


def sides(size: Size) -> tuple[int, int]:
    """The height and the width."""
    height, width = (size, size) if isinstance(size, int) else size
    return height, width


def image_shape(size: Size) -> tuple[int, int, int]:
    return (*sides(size), 3)


def as_flag(size: Size) -> str:
    return str(size) if isinstance(size, int) else "{}x{}".format(*size)
