"""Packing on Apache Beam. Needs the `beam` extra."""

from shardline.beam.transform import Pack
from shardline.beam.wheel import ship

__all__ = ["Pack", "ship"]
