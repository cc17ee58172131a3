"""The earlier home of shardline.serving.evaluate."""

from shardline.serving.evaluate import run

__all__ = ["run"]
