"""The earlier home of shardline.serving.predict."""

from shardline.serving.predict import Row, run

__all__ = ["Row", "run"]
