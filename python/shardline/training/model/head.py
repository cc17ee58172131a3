"""Importing this lets Keras open an exported `.keras` file that holds a `Logits` layer."""

from shardline._model.head import Logits

__all__ = ["Logits"]
