"""The earlier home of shardline.serving.exif."""

from shardline.serving.exif import upright

__all__ = ["upright"]
