"""The trainer on `tf.distribute`."""

from shardline.training.backends.tensorflow.failures import explained
from shardline.training.backends.tensorflow.hardware import detect
from shardline.training.backends.tensorflow.running import seeded

__all__ = ["detect", "explained", "seeded"]
