"""The trainer's resident memory after each of 20 epochs.

.venv/bin/python -m benchmarks.training.train_memory DATASET [TRAIN FLAGS...]
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

EPOCHS = 20
SETTLED_AFTER = 5


def resident_megabytes(pid: int) -> float:
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def main(dataset: str, *flags: str) -> None:
    with tempfile.TemporaryDirectory() as output:
        command = [sys.executable, "-m", "shardline", "train", dataset, output, *flags]
        with subprocess.Popen(
            [*command, f"--epochs={EPOCHS}"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as trainer:
            ends = (line for line in trainer.stderr if re.match(rb"Epoch \d+/\d+:", line))
            sizes = [resident_megabytes(trainer.pid) for _ in ends]
    if trainer.returncode:
        sys.exit(f"training failed with status {trainer.returncode}")
    print("MB after each epoch:", *(f"{size:.0f}" for size in sizes))
    print(f"epoch {EPOCHS} / epoch {SETTLED_AFTER}: {sizes[-1] / sizes[SETTLED_AFTER - 1]:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
