"""Packing on Apache Beam. Needs the `beam` extra."""

from shardline.errors import missing_package

try:
    from shardline.beam.transform import Pack
    from shardline.beam.wheel import ship
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(str(missing_package(error, "beam")), name=error.name) from error

__all__ = ["Pack", "ship"]
