"""Runs clang-tidy on what build/ compiles. A regular expression limits it to matching folders.

Nearly all of clang-tidy's time goes into the libraries' headers, again for each unit. So the
engine's folders are checked as one unit, and their tests as another.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
MERGED = {
    "engine": r"/shardline_\w+\.dir/Unity/",
    "tests": r"/\w+_test\.dir/Unity/",
}


@dataclass
class Unit:
    sources: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)


def find_units(pattern: str) -> dict[str, Unit]:
    units: dict[str, Unit] = defaultdict(Unit)
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = entry["file"]
        relative = os.path.relpath(source, ROOT)
        if not re.match(rf"(build/)?(cpp|benchmarks|tests)/.*(?:{pattern})", relative):
            continue
        alone = re.sub(r"\W", "_", relative)
        name = next((name for name, kind in MERGED.items() if re.search(kind, source)), alone)
        arguments = shlex.split(entry["command"])
        units[name].sources.append(source)
        units[name].flags += arguments[1 : arguments.index("-o")]
    return units


def check(name: str, unit: Unit) -> bool:
    file = Path(unit.sources[0])
    if name in MERGED:
        file = BUILD / f"tidy_{name}.cc"
        file.write_text("".join(f'#include "{source}"\n' for source in unit.sources))
    tidy = ["clang-tidy-19", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
    done = subprocess.run([*tidy, str(file), "--", *unit.flags], capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def main(pattern: str = "") -> None:
    units = find_units(pattern)
    if not units:
        sys.exit(f"error: no C++ folder matches {pattern}")
    largest_first = sorted(units, key=lambda name: -len(units[name].sources))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda name: check(name, units[name]), largest_first))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
