"""The host's CPU time for each image that is evaluated, at 20,000 classes.

    .venv/bin/python -m benchmarks.training.scoring

A few batches are scored for real. The evaluator then gets those results again and again, as from
devices that take no time, so all that is timed is its reading and counting. Exits with status 1
above 2 microseconds an image.
"""

import itertools
import sys
import time
from typing import Any
from unittest import mock

import numpy as np

import shardline
from shardline._model.startup import load_tensorflow
from shardline._training.plan import Runtime

CLASSES = 20_000
BATCH_SIZE = 512
IMAGES = 1 << 20
GOAL = 2.0


def measure(multi_label: bool) -> float:
    import tensorflow as tf

    from shardline._training.backends.tensorflow import detect
    from shardline._training.evaluation.evaluator import Evaluator
    from shardline._training.evaluation.metrics import Tally
    from shardline._training.evaluation.scoring import Scorer

    request = shardline.train("in", "out", steps_per_call=10, dry_run=True)["request"]
    devices, scorer = detect(Runtime(**request["runtime"])), Scorer(CLASSES, multi_label)
    scoring, random = devices.gathering(scorer, scorer.cells), np.random.default_rng(0)

    def scored() -> Any:
        labels = random.integers(0, CLASSES, BATCH_SIZE, np.int32)
        hot = (labels[:, None] == np.arange(CLASSES)).astype(np.int32)
        logits = np.float32(4 * hot + random.normal(size=hot.shape) - 4)
        parts = (logits, hot if multi_label else labels, labels >= 0, np.arange(BATCH_SIZE))
        return scoring(shardline.Batch(*map(tf.constant, parts)), 1.0)

    results, counts = [scored() for _ in range(40)], multi_label and scoring.take_counts()

    class Replay:
        def __call__(self, rows: Any, temperature: float) -> Any:
            return rows

        def take_counts(self) -> Any:
            return counts

    with mock.patch.multiple(devices, inference=lambda *_: list, gathering=lambda *_: Replay()):
        start = time.process_time()
        tally = Tally([str(i) for i in range(CLASSES)], multi_label)
        batches = itertools.islice(itertools.cycle(results), IMAGES // BATCH_SIZE)
        list(Evaluator(mock.sentinel.classifier, [], devices).filling(tally, batches))
        tally.to_json()
    cost = 1e6 * (time.process_time() - start) / tally.count
    print(f"{'Several labels' if multi_label else 'One label'}: {cost:.2f} µs an image")
    return cost


if __name__ == "__main__":
    load_tensorflow()
    sys.exit(0 if max(measure(False), measure(True)) < GOAL else 1)
