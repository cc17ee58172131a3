"""What the whole package shares. Nothing here needs more than the standard library."""
