"""What the whole package shares. It needs only the standard library and the engine."""

__version__ = "0.3.0"
