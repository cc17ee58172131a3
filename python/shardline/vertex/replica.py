"""`train`, as a Vertex AI replica runs it."""

import contextlib
import os
from typing import Any

from shardline._console import printable
from shardline._json import unescape
from shardline.errors import ShardlineError
from shardline.job import Result
from shardline.training import train
from shardline.training.folders import open_folder
from shardline.vertex.jobs import FAILURE_FILE


def run(description: dict[str, Any]) -> Result:
    runtime = description["runtime"]
    if runtime["tpu"] == "pod":  # It has no name until Vertex AI has made it.
        runtime["tpu"] = os.environ.get("TPU_NODE_NAME", "pod")
    try:
        return train.run(description)
    except ShardlineError as error:
        # Vertex AI reports only the exit status. The first replica to fail knows the cause.
        with contextlib.suppress(ShardlineError):
            output = open_folder(unescape(description["output"]))
            if not output.has(FAILURE_FILE):
                output.write_text(FAILURE_FILE, printable(str(error)))
        raise
