"""The trainer. pyproject.toml lists its folders in the order in which they may use each other."""
