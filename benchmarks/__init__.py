"""Run each from the repository's root, as a module: `python -m benchmarks.packing.scale`."""

import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent

# Some borrow the tests' pictures and stand-in bucket.
sys.path += [str(ROOT / "tests/helpers"), str(ROOT / "tests/stand_ins")]
