"""From labelled images to sharded TFRecords to a trained TensorFlow classifier.

Importing this package loads neither TensorFlow nor Beam.
"""

from shardline.commands import (
    advise,
    audit,
    cancel,
    embed,
    evaluate,
    export,
    inspect,
    load,
    pack,
    predict,
    pretrained,
    run,
    status,
    submit,
    train,
    verify,
)
from shardline.dataset import Dataset, Record, Split, open
from shardline.errors import ShardlineError, UnavailableError, UsageError
from shardline.loading import Batch

__version__ = "0.2.0"
__all__ = [
    "Batch",
    "Dataset",
    "Record",
    "ShardlineError",
    "Split",
    "UnavailableError",
    "UsageError",
    "advise",
    "audit",
    "cancel",
    "embed",
    "evaluate",
    "export",
    "inspect",
    "load",
    "open",
    "pack",
    "predict",
    "pretrained",
    "run",
    "status",
    "submit",
    "train",
    "verify",
]
