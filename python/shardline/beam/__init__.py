"""Packing on Apache Beam. Needs the `beam` extra."""

from shardline._base.errors import missing_package

try:
    from shardline.beam._transform import Pack
    from shardline.beam._wheel import ship
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(str(missing_package(error, "beam")), name=error.name) from error

__all__ = ["Pack", "ship"]
