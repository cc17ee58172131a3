"""The earlier home of these two."""

from shardline._console import printable, say

__all__ = ["printable", "say"]
