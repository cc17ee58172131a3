"""Ways to leave Python while the engine is at work: `python exits.py FOLDER TIMES WAY...`.

FOLDER holds the images `in` and the dataset `ds`. Each exit is a forked child, to spare importing
TensorFlow again, that runs off the end of this script and so finalises its interpreter. Prints how
often each way gave each exit status.
"""

import itertools
import json
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np

import shardline
from shardline import _engine

HANG_SECONDS = 120


def in_daemon(step):
    """Repeats `step` on a daemon thread, and returns at some point after the first."""
    stepped = threading.Event()

    def repeat():
        while True:
            step()
            stepped.set()

    threading.Thread(target=repeat, daemon=True).start()
    stepped.wait()
    time.sleep(random.uniform(0, 0.02))


def batches(folder):
    in_daemon(shardline.open(folder / "ds").batches("train", 64, 224, epochs=None).__next__)


def records(folder):
    in_daemon(lambda: shardline.open(folder / "ds").records("train", range(20)))


def pack(folder):
    options = {"resize": 32, "progress": False}
    in_daemon(lambda: shardline.pack(folder / "in", tempfile.mkdtemp(dir=folder), **options))


def predict(folder):
    paths = json.dumps([str(folder / "in")])
    native = _engine.native()
    decoder = native.BatchDecoder('{"size": 32, "eval_crop": "center"}', 0)

    def decode():
        files = [path for path, _ in native.InputListing(paths, "{}").next()]
        decoder.files(files, np.empty((len(files), 32, 32, 3), np.uint8))

    in_daemon(decode)


def beam_step(folder):
    options = json.dumps({"source": str(folder / "in"), "dataset": str(folder / "unused")})
    storage = _engine.native().steps.Storage.open(0)
    in_daemon(lambda: list(iter(storage.open_source(options, 4).next_part, None)))


def tf_iterator(folder):
    iterator = iter(shardline.open(folder / "ds").tf_dataset("train", 256, 224, epochs=None))
    next(iterator)
    return iterator


def tf_small_batches(folder):
    iterator = iter(shardline.open(folder / "ds").tf_dataset("train", 1, 8, epochs=None))
    next(iterator)
    return iterator


def tf_repeated_and_prefetched(folder):
    iterator = iter(shardline.open(folder / "ds").tf_batches("train", 8, 8).repeat().prefetch(9999))
    next(iterator)
    return iterator


def tf_daemon(folder):
    in_daemon(tf_iterator(folder).get_next)


if __name__ == "__main__":
    folder, times, *ways = sys.argv[1:]
    if any(way.startswith("tf_") for way in ways):
        import shardline._tf.data
    statuses = {way: Counter() for way in ways}
    for way, _ in itertools.product(ways, range(int(times))):
        if not (child := os.fork()):
            signal.alarm(HANG_SECONDS)
            left_running = globals()[way](Path(folder))
            break
        statuses[way][os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])] += 1
    else:
        print(json.dumps(statuses))
