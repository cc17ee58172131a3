"""A contender's process. For each request on stdin it works for a turn, and answers with its rate.

Usage: python -m benchmarks.speed.serve MODULE.FUNCTION JSON_ARGUMENTS
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Iterator


def take_turn(steps: Iterator[float], seconds: float, stride: int) -> float:
    amount = elapsed = 0.0
    start = time.perf_counter()
    while elapsed < seconds:
        amount += sum(next(steps) for _ in range(stride))
        elapsed = time.perf_counter() - start
    return amount / elapsed


def main() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Libraries print too.
    module, _, function = sys.argv[1].rpartition(".")
    try:
        contender = getattr(importlib.import_module(f".contenders.{module}", __package__), function)
        steps = contender(**json.loads(sys.argv[2]))
        next(steps)
    except ModuleNotFoundError as error:
        print(json.dumps({"missing": str(error)}), file=answers)
        return
    print(json.dumps({}), file=answers)
    for request in sys.stdin:
        print(json.dumps({"rate": take_turn(steps, **json.loads(request))}), file=answers)


if __name__ == "__main__":
    main()
