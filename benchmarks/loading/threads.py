"""The loader's CPU time by thread, and the ceiling that the busiest serial stage sets.

Usage: .venv/bin/python -m benchmarks.loading.threads FLOWERS [--only TEXT]

Decoding spreads over any number of cores. Every other thread is counted alone, except that those
of Python and TensorFlow are added up, since they hand on one batch at a time. The bucket is the
tests' server behind HTTPS on loopback, whose own time is left out.
"""

import argparse
import multiprocessing
import os
import ssl
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.speed.corpora import Corpora
from benchmarks.speed.timing import ROOT

import shardline
from strict_gcs import StrictGcs

RECORDS = 6300
BATCH_SIZE = 256
ROUNDS = 5
MOST_SHARE = 0.01
FLOOR = "`batches`, beside a step of an empty tf.data iterator"
HAND_OVER = "Hand-over"
STAGES = {"shardline-feed": "Producer", "shardline-read": "Disk", "shardline-http": "TLS"}
COLUMNS = [*STAGES.values(), HAND_OVER]


def thread_times() -> dict[tuple[str, str], float]:
    """CPU seconds, by each living thread's name and id."""
    times = {}
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            nanoseconds = int((task / "schedstat").read_text().split()[0])
            times[(task / "comm").read_text().strip(), task.name] = nanoseconds / 1e9
    return times


def one_epoch(batches: Iterator[Any], steps: int) -> dict[str, float]:
    """CPU seconds of the process, and of each stage's busiest thread."""
    before, start = thread_times(), time.process_time()
    for _ in islice(batches, steps):
        pass
    seconds = defaultdict(float, All=time.process_time() - start)
    for thread, total in thread_times().items():
        name, spent = thread[0], total - before.get(thread, 0)
        if name in STAGES:
            seconds[STAGES[name]] = max(seconds[STAGES[name]], spent)
        elif not name.startswith("shardline-"):
            seconds[HAND_OVER] += spent
    return seconds


def measure(path: str, method: str, options: dict[str, Any]) -> dict[str, float]:
    """Median microseconds an image."""
    dataset = shardline.open(path)
    options = {"augment": "imagenet", "drop_remainder": True} | options
    steps = dataset.steps("train", BATCH_SIZE, **options)
    load = dataset.batches if method == FLOOR else getattr(dataset, method)
    batches = iter(load("train", BATCH_SIZE, 224, epochs=None, **options))
    if method == FLOOR:
        import tensorflow as tf

        batches = zip(batches, tf.data.Dataset.from_tensors((0, 0)).repeat(), strict=False)
    _, *epochs = (one_epoch(batches, steps) for _ in range(1 + ROUNDS))
    return {
        column: statistics.median(epoch[column] for epoch in epochs) * 1e6 / (steps * BATCH_SIZE)
        for column in ["All", *COLUMNS]
    }


@contextmanager
def https_bucket(dataset: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        certificate, key = Path(folder, "server.pem"), Path(folder, "server.key")
        command = (
            "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 "
            "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        )
        subprocess.run(
            [*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        with StrictGcs(tls=tls) as server:
            server.buckets["speed"] = {}
            for path in filter(Path.is_file, dataset.rglob("*")):
                server.put("speed", f"ds/{path.relative_to(dataset)}", path.read_bytes())
            os.environ.update(STORAGE_EMULATOR_HOST=server.url, SSL_CERT_FILE=str(certificate))
            yield "gs://speed/ds"


def report(name: str, times: dict[str, float]) -> float:
    """Prints a row, and returns the largest share."""
    busiest = max(times[column] for column in COLUMNS)
    shares = [f"{times[column] / times['All']:.2%}" if times[column] else "" for column in COLUMNS]
    ceiling = f"{round(1e6 / busiest, -3):,.0f} | {times['All'] / busiest:.0f}"
    print(f"| {name} | {times['All']:.0f} | {' | '.join(shares)} | {ceiling} |", flush=True)
    return busiest / times["All"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flowers", type=Path, help="class folders of JPEG photos")
    parser.add_argument("--work", type=Path, default=ROOT / "build/speed", help="keeps corpora")
    parser.add_argument("--only", default="", help="the rows whose names hold this text")
    arguments = parser.parse_args()
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="2", CUDA_VISIBLE_DEVICES="", NO_GCE_CHECK="true")
    corpora = Corpora(arguments.flowers, arguments.work)
    disk = corpora.packed(corpora.repeated(corpora.flowers(), RECORDS))
    skewed = {"sample": [100 if record % 101 == 0 else 1 for record in range(RECORDS)]}

    print(f"| Case | µs an image | {' | '.join(COLUMNS)} | Ceiling, images/s | Cores |")
    print("|---" + "|--:" * (len(COLUMNS) + 3) + "|")
    largest = 0.0
    with https_bucket(disk) as bucket:
        for name, *case in [
            ("Disk", str(disk), "batches", {}),
            ("Disk, 128 threads", str(disk), "batches", {"threads": 128}),
            ("Disk, sampling 100 to 1", str(disk), "batches", skewed),
            ("Disk, `tf_dataset`", str(disk), "tf_dataset", {}),
            (FLOOR, str(disk), FLOOR, {}),
            ("HTTPS", bucket, "batches", {}),
            ("HTTPS, elastic, `tf_dataset`", bucket, "tf_dataset", {"order": "elastic"}),
        ]:
            if arguments.only in name:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    largest = max(largest, report(name, process.submit(measure, *case).result()))
    if largest > MOST_SHARE:
        raise SystemExit(f"error: a serial stage takes over {MOST_SHARE:.0%} of an image's time")


if __name__ == "__main__":
    main()
