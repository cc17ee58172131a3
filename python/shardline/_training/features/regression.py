"""Logistic regression on a table of features, a block at a time, so memory does not grow with it.

The objective is scikit-learn's, on standardised features: the summed loss, and half of `penalty`
times the squared weights. Records are stored in random order, so any run of them is a fair sample.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from keras import ops

from shardline._base.arrays import Array, Tensor
from shardline._base.progress import Progress
from shardline._training.evaluation import calibration
from shardline._training.features.table import Rows, blocks

_LEAST_STEPS = 200
_PASSES = 4
_RATE = 0.05
_NOISY_RATE = 0.02  # For blocks that hold only a few records of each class.
_FEW_RECORDS = 5
_FIRST_PENALTY = 100.0
_PENALTY_STEPS = range(-6, 7)  # In half decades from there.
_LEAST_TRIALS = 3  # The best penalty, and one on each side of it.
_SEARCH_RECORDS = 32_768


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
    weights = np.ones(train.labels.classes, np.float32) if class_weights is None else class_weights
    with Progress("Fitting a head") as progress:
        return _search(_Problem(train, weights, seed, progress), validation, penalty, progress)


def solve(train: Rows, class_weights: Array | None, penalty: float) -> Fit:
    weights = np.ones(train.labels.classes, np.float32) if class_weights is None else class_weights
    with Progress("Fitting a head", _steps(train.count)) as progress:
        return _Problem(train, weights, 0, progress).solve(train.count, penalty)


def _search(
    problem: "_Problem", validation: Rows | None, penalty: float | None, progress: Progress
) -> Fit:
    train = problem.table
    classes, multi_label = train.labels.classes, train.labels.multi_label
    most = calibration.sample_size(classes)
    if validation:
        end, held_out = train.count, range(min(validation.count, most))
    else:
        end = train.count - min(train.count // 5, most)
        held_out = range(end, train.count)
    if not held_out:
        progress.total = _steps(train.count)
        return problem.solve(train.count, penalty or _FIRST_PENALTY)
    searched = min(end, max(_SEARCH_RECORDS, 10 * classes))
    last_steps = _steps(train.count) if searched < train.count else 0
    progress.total = (1 if penalty else _LEAST_TRIALS) * _steps(searched) + last_steps

    @functools.lru_cache(maxsize=3)
    def trial(step: int) -> tuple[float, float, Fit]:
        progress.total = max(progress.total, progress.done + _steps(searched) + last_steps)
        fit = problem.solve(searched, (penalty or _FIRST_PENALTY) * 10 ** (step / 2))
        parts = [(validation or train).read(*block) for block in blocks(held_out)]
        logits = np.concatenate([features @ fit.kernel + fit.bias for features, _ in parts])
        labels = np.concatenate([labels for _, labels in parts])
        # Judged once calibrated, or a strong penalty would lose for its modesty alone.
        temperature, loss = calibration.fit(logits, labels, multi_label)
        return loss, temperature, fit

    best = 0
    for direction in () if penalty else (-1, 1):
        while best + direction in _PENALTY_STEPS and trial(best + direction)[0] < trial(best)[0]:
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
    """Products are the framework's. NumPy's threads spin, which on a busy machine costs minutes."""

    def __init__(self, table: Rows, class_weights: Array, seed: int, progress: Progress) -> None:
        self._progress = progress
        self.table, self._class_weights, self._seed = table, class_weights, seed
        count = min(table.count, _SEARCH_RECORDS)
        sample = [*blocks(range(count))]
        self._mean = np.mean([table.read(*block)[0].mean(axis=0) for block in sample], axis=0)
        centred = (table.read(*block)[0] - self._mean for block in sample)
        covariance = np.asarray(sum(ops.matmul(x.T, x) for x in centred)) / count
        deviation = np.sqrt(covariance.diagonal())
        # A feature that hardly varies here might do so later, and must not then swamp the others.
        self._scale = 1 / np.maximum(deviation, 0.1 * deviation.mean() + 1e-12)
        self._correlation = covariance * np.outer(self._scale, self._scale)
        # A small table has no more than two blocks.
        self._block = functools.lru_cache(maxsize=2)(self._standardised)

    def _standardised(self, start: int, stop: int) -> tuple[Tensor, Array]:
        features, truth = self.table.read(start, stop)
        return ops.convert_to_tensor((features - self._mean) * self._scale), truth

    def solve(self, count: int, penalty: float) -> Fit:
        """Adam under a cosine, on the first `count` records."""
        table, strength = self.table, penalty / count
        transposed = self._whitening(strength)
        whitening = ops.transpose(transposed)
        # `whitening` times these gives the kernel. The last row is the bias.
        weights, mean, square, gradient = np.zeros(
            (4, table.width + 1, table.labels.classes), np.float32
        )
        weights[-1] = self._prior()
        spans, random = [*blocks(range(count))], np.random.default_rng(self._seed)
        passes = _steps(count) // len(spans)
        order = np.concatenate([random.permutation(len(spans)) for _ in range(passes)])
        is_noisy = len(spans) > 1 and count / len(spans) < _FEW_RECORDS * table.labels.classes
        peak = _NOISY_RATE if is_noisy else _RATE
        for step, number in enumerate(self._progress.counting(order.tolist()), 1):
            inputs, truth = self._block(*spans[number])
            kernel = ops.matmul(whitening, weights[:-1])
            logits = np.asarray(ops.matmul(inputs, kernel)) + weights[-1]
            errors = self._errors(logits, truth) / len(truth)
            for_kernel = np.asarray(ops.matmul(errors.T, inputs)).T + strength * np.asarray(kernel)
            gradient[:-1] = ops.matmul(transposed, for_kernel)
            gradient[-1] = errors.sum(axis=0)
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (np.square(gradient) - square)
            rate = peak * (1 + math.cos(math.pi * step / len(order))) / 2
            rate *= math.sqrt(1 - 0.99**step) / (1 - 0.9**step)
            weights -= rate * mean / (np.sqrt(square) + 1e-8)
        kernel = np.asarray(ops.matmul(whitening, weights[:-1])) * self._scale[:, None]
        return Fit(kernel, weights[-1] - self._mean @ kernel, penalty)

    def _whitening(self, strength: float) -> Tensor:
        """Rows of directions, in which the objective curves about equally.

        Features are strongly correlated, and without this the fit would take far more steps.
        """
        curvature = 0.1 / self.table.labels.classes  # Of the loss, for one class's logit.
        identity = np.eye(self.table.width)
        root = ops.cholesky(self._correlation + max(strength / curvature, 1e-3) * identity)
        return ops.cast(ops.solve_triangular(root, identity, lower=True), "float32")

    def _prior(self) -> Array:
        labels = self.table.labels
        present = np.bincount(labels.ids, minlength=labels.classes) + 0.5
        absent = self.table.count + 1 - present if labels.multi_label else self.table.count
        return np.asarray(np.log(self._class_weights * present / absent))

    def _errors(self, logits: Array, truth: Array) -> Array:
        """The loss's gradient with respect to the logits."""
        multi_label = self.table.labels.multi_label
        errors = calibration.probabilities(logits, multi_label)
        if multi_label:
            return np.where(truth, self._class_weights * (errors - 1), errors)
        errors[np.arange(len(truth)), truth] -= 1
        errors *= self._class_weights[truth, None]
        return errors
