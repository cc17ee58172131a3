"""The first release's name for `backends.tensorflow.failures`."""

import sys

from shardline.training.backends.tensorflow import failures

sys.modules[__name__] = failures
