"""Any program."""

import subprocess
from collections.abc import Iterator


def repeat(command: list[str], amount: float) -> Iterator[float]:
    while True:
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        yield amount
