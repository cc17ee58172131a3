"""CPU time per row and peak memory to list a label file of 1,000,000 and 10,000,000 rows.

Usage: .venv/bin/python -m benchmarks.packing.labels SCRATCH_FOLDER [--forms csv jsonl] [--flat]

"local" is `shardline pack --dry-run`. "beam" is what Beam's workers do up to the plan, all in one
process and without a runner, whose own shuffle is not ours to measure.

The rows are shuffled, and every image exists. As a stand-in for so many files, each class folder is
a link to one folder of 10,000. With --flat they are hard links in one folder, and the rows name
them without their extension, as Kaggle's do. Nothing is left in the scratch folder.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import shardline

PROGRAM = Path(shardline.__file__).parent / "bin" / "shardline"
FOLDER_SIZE = 10_000

# The start, a row, the end and the encoding.
FORMS = {
    "csv": ("path,label\n", "%s,%s\n", "", "utf-8"),
    "multi-line": ("path\tnote\tlabel\n", '%s\t"one\n""two"""\t%s\n', "", "utf-8"),
    "utf-16": ("path,label\n", "%s,%s\r\n", "", "utf-16"),
    "list": ("", "%s %s\n", "", "utf-8"),
    "jsonl": ("", '{"path": "%s", "label": "%s"}\n', "", "utf-8"),
    "json": ("[\n", '{"path": "%s",\n "label": "%s"},\n', "{}]", "utf-8"),
}


def make_images(root: Path, count: int, flat: bool) -> None:
    files = root / "files"
    files.mkdir()
    for i in range(count if flat else FOLDER_SIZE):
        if i % FOLDER_SIZE == 0:
            original = files / f"IMG_{i:08}.jpg"
            original.write_bytes(b"unread")
        else:
            os.link(original, f"{files}/IMG_{i:08}.jpg")
    for label in range(0 if flat else count // FOLDER_SIZE):
        (root / f"n{label:08}").symlink_to(files)
    time.sleep(3)  # A folder that has just changed is read again for each part.


def shuffled_rows(count: int, flat: bool) -> Iterator[tuple[str, str]]:
    for row in range(count):
        i = row * 2_654_435_761 % count  # A prime, so each number comes once.
        label = f"n{i // FOLDER_SIZE:08}"
        yield f"files/IMG_{i:08}" if flat else f"{label}/IMG_{i % FOLDER_SIZE:08}.jpg", label


def write_labels(path: Path, form: str, rows: Iterator[tuple[str, str]]) -> None:
    start, row, end, encoding = FORMS[form]
    with path.open("w", encoding=encoding) as file:
        file.write(start)
        file.writelines(row % cells for cells in rows)
        file.write(end)


def run_beam_steps(labels: str, dataset: str) -> None:
    from shardline import _engine
    from shardline.beam._worker import Report, Settings, Worker, WorkerPool

    steps = _engine.native().steps
    request = {"source": labels, "dataset": dataset, "dry_run": True}
    options = steps.check_options(json.dumps(request))
    worker = Worker(Settings(options, WorkerPool(), 0, ()))
    started = time.process_time()
    summaries, largest = [], 0
    for part in worker.survey():
        if isinstance(part, bytes):
            *batches, summary = worker.list_part(part)
            summaries.append(summary)
            largest = max(largest, *map(len, [part, summary, *batches]))
    report = worker.plan(part, steps.merge_summaries(summaries))
    assert isinstance(report, Report), report
    print(json.dumps(report.json | {"startup": started, "largest_element": largest}))


def measure(command: list[str | Path], count: int) -> tuple[float, str]:
    """CPU microseconds a row, and the other figures in words."""
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"failed: {command}")
    report = json.loads(output)
    found = report["packed"]
    if found != count:
        sys.exit(f"{found:,} images were found, not {count:,}: {command}")
    words = f"{usage.ru_maxrss / 1024:,.0f} MiB"
    if "largest_element" in report:
        words += f", largest element {report['largest_element'] / 1e6:.1f} MB"
    return (usage.ru_utime + usage.ru_stime - report.get("startup", 0)) / count * 1e6, words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument(
        "--runners", nargs="+", choices=["local", "beam"], default=["local", "beam"]
    )
    parser.add_argument("--flat", action="store_true")
    arguments = parser.parse_args()

    arguments.scratch.mkdir(parents=True, exist_ok=True)
    first: dict[tuple[str, str], float] = {}
    for count in arguments.rows:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
            labels, dataset = Path(folder, "labels"), Path(folder, "dataset")
            make_images(Path(folder), count, arguments.flat)
            commands = {
                "local": [PROGRAM, "pack", labels, dataset, "--dry-run", "--json"],
                "beam": [sys.executable, __file__, "--beam-steps", labels, dataset],
            }
            for form in arguments.forms:
                write_labels(labels, form, shuffled_rows(count, arguments.flat))
                for runner in arguments.runners:
                    per_row, words = measure(commands[runner], count)
                    growth = per_row / first.setdefault((form, runner), per_row)
                    print(
                        f"{form:10} {runner:5} {count:>10,} rows: "
                        f"{per_row:5.2f} us a row ({growth:.2f}x), {words}",
                        flush=True,
                    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--beam-steps"]:
        run_beam_steps(*sys.argv[2:])
    else:
        main()
