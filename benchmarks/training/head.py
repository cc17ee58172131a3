"""The head's fit on synthetic features: its accuracy against scikit-learn's, and its memory.

    .venv/bin/python -m benchmarks.training.head

Classes are Gaussian clouds, seen through a map that correlates the features and varies their
scales. Each fit runs in a process of its own. Exits with status 1 if a goal is missed.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from shardline._base.arrays import Array
from shardline._model.startup import load_tensorflow
from shardline._training.features.listing import Labels
from shardline._training.features.table import Table, blocks

MOST_GIB = 2
MOST_SHORTFALL = 0.01
HELD_OUT = 20_000

Figures = tuple[float, float, float, float]  # The accuracy, seconds, peak GiB and penalty.


class Clouds:
    def __init__(self, classes: int, width: int) -> None:
        random = np.random.default_rng(0)
        self.classes, self.width = classes, width
        self._centres = 4.2 / width**0.5 * random.standard_normal((classes, width), np.float32)
        spectrum = np.arange(1, width + 1)[:, None] ** -0.5 * random.lognormal(0, 0.5, width)
        self._map = (random.normal(size=(width, width)) * spectrum).astype(np.float32)

    def labels(self, count: int, seed: int) -> Array:
        return np.random.default_rng([seed, 0]).integers(0, self.classes, count)

    def features(self, labels: Array, seed: int) -> Iterator[tuple[Array, Array]]:
        random = np.random.default_rng([seed, 1])
        for start, stop in blocks(range(len(labels))):
            noise = random.standard_normal((stop - start, self.width), np.float32)
            yield np.arange(start, stop), (self._centres[labels[start:stop]] + noise) @ self._map

    def table(self, count: int, seed: int) -> Table:
        labels = self.labels(count, seed)
        table = Table(Labels(labels, np.arange(count + 1), self.classes, False), self.width)
        for records, features in self.features(labels, seed):
            table.write(records, features)
        return table

    def accuracy(self, kernel: Array, bias: Array) -> float:
        labels = self.labels(HELD_OUT, 3)
        answers = [(x @ kernel + bias).argmax(axis=1) for _, x in self.features(labels, 3)]
        return float((np.concatenate(answers) == labels).mean())


def ours(clouds: Clouds, count: int) -> Figures:
    load_tensorflow()
    from shardline._training.features.regression import fit_head

    train, validation = clouds.table(count, 1), clouds.table(HELD_OUT, 2)
    started = time.monotonic()
    fit = fit_head(train, validation)
    seconds = time.monotonic() - started
    return clouds.accuracy(fit.kernel, fit.bias), seconds, peak_gib(), fit.penalty


def scikit_learns(clouds: Clouds, count: int, penalty: float) -> Figures:
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    features, labels = clouds.table(count, 1).read(0, count)
    started = time.monotonic()
    scaler = StandardScaler(copy=False)
    model = LogisticRegression(C=1 / penalty).fit(scaler.fit_transform(features), labels)
    seconds = time.monotonic() - started
    kernel = model.coef_.T / scaler.scale_[:, None]
    accuracy = clouds.accuracy(kernel, model.intercept_ - scaler.mean_ @ kernel)
    return accuracy, seconds, peak_gib(), penalty


def peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--compared", type=int, default=100_000, help="records for both")
    parser.add_argument("--large", type=int, default=1_000_000, help="records for ours alone")
    arguments = parser.parse_args()
    clouds = Clouds(arguments.classes, arguments.width)

    def measure(fit: Callable[..., Figures], count: int, *rest: float) -> Figures:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            result = pool.submit(fit, clouds, count, *rest).result()
        figures = "accuracy {:.4f}, {:.0f} s, {:.2f} GiB, penalty {:.3g}".format(*result)
        print(f"{fit.__name__}, {count:,} records: {figures}", flush=True)
        return result

    accuracy, _, _, penalty = measure(ours, arguments.compared)
    # Its default, and our choice.
    best = max(measure(scikit_learns, arguments.compared, p)[0] for p in {1.0, penalty})
    peak = measure(ours, arguments.large)[2]
    return 0 if accuracy >= best - MOST_SHORTFALL and peak < MOST_GIB else 1


if __name__ == "__main__":
    sys.exit(main())
