"""What the whole package shares. It needs only the standard library and the engine."""
