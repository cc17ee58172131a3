"""Messages for the person watching, on stderr."""

from shardline._console import printable, reader_has_left, say

__all__ = ["printable", "reader_has_left", "say"]
