"""From labelled images to sharded TFRecords to a trained TensorFlow classifier.

Importing this package loads neither TensorFlow nor Beam.
"""

from shardline.dataset import Dataset, Record, open
from shardline.errors import ShardlineError, UsageError
from shardline.loading import Batch
from shardline.manifest import Split
from shardline.packing import pack

__version__ = "0.1.0"
__all__ = ["Batch", "Dataset", "Record", "ShardlineError", "Split", "UsageError", "open", "pack"]
