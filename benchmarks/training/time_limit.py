"""How closely `shardline run` keeps --time-limit, and what each limit buys.

    .venv/bin/python -m benchmarks.training.time_limit SET [SECONDS...]

SET has train/, validation/ and test/ in it. It exits with status 1 if a limit is passed by a tenth.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.training.default_model import OURS, as_text, recipe_of, run


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("set", type=Path)
    parser.add_argument("seconds", type=int, nargs="*", default=[60, 300])
    arguments = parser.parse_args()
    is_kept = True
    for limit in arguments.seconds:
        ours, result = run(OURS, arguments.set, f"--time-limit={limit}s")
        print(f"{limit} s: {as_text(ours)}; {ours.images} scored; {recipe_of(result)}", flush=True)
        is_kept &= ours.seconds <= 1.1 * limit
    return 0 if is_kept else 1


if __name__ == "__main__":
    sys.exit(main())
