"""The arithmetic of a training step, as pure functions."""
