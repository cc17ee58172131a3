"""The earlier home of shardline.serving.saved_model."""

from shardline.serving.saved_model import export, load

__all__ = ["export", "load"]
