"""From labelled images to sharded TFRecords to a trained TensorFlow classifier.

Importing this package loads neither TensorFlow nor Beam.
"""

from shardline._base import __version__ as __version__
from shardline._base.errors import ShardlineError, UnavailableError, UsageError
from shardline._commands import (
    accept,
    advise,
    audit,
    cancel,
    compare,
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
from shardline._dataset import Dataset, open
from shardline._packed import Record, Split
from shardline.loading import Batch

for _error in (ShardlineError, UnavailableError, UsageError):
    _error.__module__ = __name__  # As a traceback names it.

__all__ = [
    "Batch",
    "Dataset",
    "Record",
    "ShardlineError",
    "Split",
    "UnavailableError",
    "UsageError",
    "accept",
    "advise",
    "audit",
    "cancel",
    "compare",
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
