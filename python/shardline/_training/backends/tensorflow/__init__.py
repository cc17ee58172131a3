"""The trainer on `tf.distribute`."""

from shardline._training.backends.tensorflow.failures import explained
from shardline._training.backends.tensorflow.hardware import detect
from shardline._training.backends.tensorflow.running import seeded

__all__ = ["detect", "explained", "seeded"]
