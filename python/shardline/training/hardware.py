"""The first release's name for `backends.tensorflow.hardware`."""

import sys

from shardline.training.backends.tensorflow import hardware

sys.modules[__name__] = hardware
