"""Beam takes over logging, stderr and child processes, so it is kept out of a caller's program."""

import json
import subprocess
import tempfile
from typing import Any

from shardline._base.environment import python_command
from shardline._base.errors import ShardlineError, UsageError
from shardline._engine import Outcome


def run_in_subprocess(description: dict[str, Any]) -> Outcome:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:  # An argument holds only 128 kB.
        json.dump(description | {"json": True}, file)
        file.flush()
        ended = subprocess.run(python_command("shardline.job", file.name), stdout=subprocess.PIPE)
    answer = json.loads(ended.stdout or "{}")
    if ended.returncode and not answer.get("refusal"):  # A refused run has a result all the same.
        kind = UsageError if ended.returncode == UsageError.exit_status else ShardlineError
        raise kind.from_json({"error": f"the job ended with status {ended.returncode}"} | answer)
    return Outcome(answer, "")
