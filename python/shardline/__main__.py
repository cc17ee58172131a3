"""The `shardline` console script: becomes the native program."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin" / "shardline"
    os.environ["SHARDLINE_PYTHON"] = sys.executable
    os.execv(program, ["shardline", *sys.argv[1:]])


if __name__ == "__main__":
    main()
