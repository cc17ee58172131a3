"""Logistic regression on a table of features, a block at a time, so memory does not grow with it.

The objective is scikit-learn's, on standardised features: the summed loss, and half of `penalty`
times the squared weights. Records are stored in random order, so any run of them is a fair sample.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shardline._base.arrays import Array
from shardline._base.products import Threads, own_threads
from shardline._base.progress import Progress
from shardline._training.evaluation import calibration
from shardline._training.features.table import Rows, answers_of, blocks

_LEAST_STEPS = 200
_PASSES = 4
_RATE = 0.05
_NOISY_RATE = 0.02  # For blocks that hold only a few records of each class.
_FEW_RECORDS = 5
_PENALTY_STEPS = range(-6, 7)  # In half decades from the usual one.
_LEAST_TRIALS = 3  # The best penalty, and one on each side of it.
_LEAST_GAIN = 0.99  # Of the loss.
SEARCH_RECORDS = 32_768
_DIRECTIONS = 256
_PRINCIPAL_BLOCKS = 4
_HELD_BYTES = 128 << 20


class Fit(NamedTuple):
    kernel: Array  # For the features as they are.
    bias: Array
    penalty: float


def fit_head(
    train: Rows,
    validation: Rows | None,
    class_weights: Array | None = None,
    seed: int = 0,
    penalty: float | None = None,
) -> Fit:
    """Chooses the temperature and an open `penalty` on `validation`, or on a fifth of `train`."""
    with Progress("Fitting a head") as progress, own_threads() as threads:
        fit = _search(_Problem(train, seed, progress, threads), validation, penalty, progress)
    return _weighted(fit, class_weights)


def usual_penalty(width: int) -> float:
    return 100.0 if width < 2000 else 300.0


def solve(train: Rows, class_weights: Array | None, penalty: float) -> Fit:
    with Progress("Fitting a head", _steps(train.count)) as progress, own_threads() as threads:
        fit = _Problem(train, 0, progress, threads).solve(train.count, penalty)
    return _weighted(fit, class_weights)


def _weighted(fit: Fit, class_weights: Array | None) -> Fit:
    """Weights in the loss would hardly move a boundary between classes that can be told apart.

    Shifting the logits does, and elsewhere comes to the same.
    """
    return fit if class_weights is None else fit._replace(bias=fit.bias + np.log(class_weights))


def _search(
    problem: "_Problem", validation: Rows | None, penalty: float | None, progress: Progress
) -> Fit:
    train = problem.table
    classes, multi_label = train.labels.classes, train.labels.multi_label
    most, first = calibration.sample_size(classes), penalty or usual_penalty(train.width)
    if validation and validation.count < min(calibration.LEAST_IMAGES, train.count // 5):
        validation = None
    if validation:
        end, held_out = train.count, range(min(validation.count, most))
    else:
        end = train.count - min(train.count // 5, most)
        held_out = range(end, train.count)
    # Where most classes have no say, the best would be to ignore the images.
    starts, ids = (validation or train).labels.starts, (validation or train).labels.ids
    judged = np.unique(ids[starts[held_out.start] : starts[held_out.stop]])
    if 2 * len(judged) <= min(len(np.unique(train.labels.ids)), max(len(held_out) / 2, 2)):
        progress.total = _steps(train.count)
        return problem.solve(train.count, first)
    searched = min(end, max(SEARCH_RECORDS, 10 * classes))
    last_steps = _steps(train.count) if searched < train.count else 0
    progress.total = (1 if penalty else _LEAST_TRIALS) * _steps(searched) + last_steps

    @functools.lru_cache(maxsize=3)
    def trial(step: int) -> tuple[float, float, Fit]:
        progress.total = max(progress.total, progress.done + _steps(searched) + last_steps)
        fit = problem.solve(searched, first * 10 ** (step / 2))
        answers = answers_of(validation or train, fit.kernel, fit.bias, held_out)
        logits, labels, _ = map(np.concatenate, zip(*answers, strict=True))
        # Judged once calibrated, or a strong penalty would lose for its modesty alone.
        temperature, loss = calibration.fit(logits, labels, multi_label)
        return loss, temperature, fit

    best = 0
    for direction in () if penalty else (-1, 1):
        while (
            best + direction in _PENALTY_STEPS
            and trial(best + direction)[0] < _LEAST_GAIN * trial(best)[0]
        ):
            best += direction
        if best:
            break
    _, temperature, fit = trial(best)
    if searched < train.count:
        fit = problem.solve(train.count, fit.penalty)
    return Fit(fit.kernel / temperature, fit.bias / temperature, fit.penalty)


def _steps(count: int) -> int:
    """Of a fit to that many records: whole passes, with a step for each block."""
    each = len([*blocks(range(count))])
    return each * max(_PASSES, -(-_LEAST_STEPS // each))


class _Problem:
    def __init__(self, table: Rows, seed: int, progress: Progress, threads: Threads) -> None:
        self._progress, self._product = progress, threads.product
        self.table, self._seed = table, seed
        count = min(table.count, SEARCH_RECORDS)
        sample = [*blocks(range(count))]
        self._mean = np.mean([table.read(*block)[0].mean(axis=0) for block in sample], axis=0)
        centred = (table.read(*block)[0] - self._mean for block in sample)
        deviation = np.sqrt(sum(np.square(x).sum(axis=0) for x in centred) / count)
        # A feature that hardly varies here might do so later, and must not then swamp the others.
        self._scale = 1 / np.maximum(deviation, 0.1 * deviation.mean() + 1e-12)
        held = max(_HELD_BYTES // (4 * table.width * min(count, 1024)), 2)
        # The best kernel is a sum of the records, so with few of them the rest of the space can go.
        self._span = None
        if table.count < min(table.width / 2, 1024):
            self._span = self._basis(self._standardised(0, table.count)[0].T)
        self._width = table.width if self._span is None else table.count
        self._block = functools.lru_cache(maxsize=held)(self._standardised)
        self._variances, self._directions = self._principal(sample[:_PRINCIPAL_BLOCKS])

    def _principal(self, spans: list[tuple[int, int]]) -> tuple[Array, Array]:
        """The features' largest variances and their directions, by a randomised method."""
        inputs = [self._block(*span)[0] for span in spans]
        shape = (self._width, min(self._width, _DIRECTIONS))
        basis = np.random.default_rng(0).standard_normal(shape, np.float32)
        for _ in range(2):
            images = [self._product(x.T, self._product(x, basis)) for x in inputs]
            basis = np.linalg.qr(np.sum(images, axis=0))[0]
        projected = np.concatenate([self._product(x, basis) for x in inputs])
        variances, turn = np.linalg.eigh(projected.T @ projected / len(projected))
        return np.maximum(variances, 0), basis @ turn

    def _basis(self, columns: Array) -> Array:
        """An orthonormal one for them, by their products with each other. QR is far slower."""
        squares, axes = np.linalg.eigh(np.float64(self._product(columns.T, columns)))
        lengths = np.sqrt(np.where(squares > 1e-6 * squares[-1], squares, np.inf))
        return self._product(columns, (axes / lengths).astype(np.float32))

    def _standardised(self, start: int, stop: int) -> tuple[Array, Array]:
        features, truth = self.table.read(start, stop)
        inputs = (features - self._mean) * self._scale
        return inputs if self._span is None else self._product(inputs, self._span), truth

    def solve(self, count: int, penalty: float) -> Fit:
        """Adam under a cosine, on the first `count` records."""
        table, strength = self.table, penalty / count
        whiten = self._whitening(strength)
        # `whiten` makes these the kernel. The last row is the bias.
        weights, mean, square, gradient = np.zeros(
            (4, self._width + 1, table.labels.classes), np.float32
        )
        weights[-1] = self._prior()
        spans, random = [*blocks(range(count))], np.random.default_rng(self._seed)
        passes = _steps(count) // len(spans)
        order = np.concatenate([random.permutation(len(spans)) for _ in range(passes)])
        is_noisy = len(spans) > 1 and count / len(spans) < _FEW_RECORDS * table.labels.classes
        peak = _NOISY_RATE if is_noisy else _RATE
        for step, number in enumerate(self._progress.counting(order.tolist()), 1):
            inputs, truth = self._block(*spans[number])
            kernel = whiten(weights[:-1])
            logits = self._product(inputs, kernel) + weights[-1]
            errors = calibration.errors_of(logits, truth) / len(truth)
            for_kernel = self._product(inputs.T, errors) + strength * kernel
            gradient[:-1] = whiten(for_kernel)
            gradient[-1] = errors.sum(axis=0)
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (np.square(gradient) - square)
            rate = peak * (1 + math.cos(math.pi * step / len(order))) / 2
            rate *= math.sqrt(1 - 0.99**step) / (1 - 0.9**step)
            weights -= rate * mean / (np.sqrt(square) + 1e-8)
        kernel = whiten(weights[:-1])
        if self._span is not None:
            kernel = self._span @ kernel
        kernel = kernel * self._scale[:, None]
        return Fit(kernel, weights[-1] - self._mean @ kernel, penalty)

    def _whitening(self, strength: float) -> Callable[[Array], Array]:
        """A symmetric map, after which the objective curves about equally in all directions.

        Features are strongly correlated, and without this the fit would take far more steps.
        """
        curvature = 0.1 / self.table.labels.classes  # Of the loss, for one class's logit.
        gains = (self._variances + max(strength / curvature, 1e-3))[:, None] ** -0.5
        rest, directions = gains.max(), self._directions
        product = self._product
        return lambda x: rest * x + product(directions, (gains - rest) * product(directions.T, x))

    def _prior(self) -> Array:
        labels = self.table.labels
        present = np.bincount(labels.ids, minlength=labels.classes) + 0.5
        absent = self.table.count + 1 - present if labels.multi_label else self.table.count
        return np.asarray(np.log(present / absent))
