"""Logistic regression on a table of features, a block at a time, so memory does not grow with it.

The objective is scikit-learn's, on standardised features: the summed loss, and half of `penalty`
times the squared weights. Records are stored in random order, so any run of them is a fair sample.
"""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from shardline.training import calibration
from shardline.training.arrays import Array
from shardline.training.features.table import Table, blocks

_LEAST_STEPS = 200
_PASSES = 4
_RATE = 0.02
_FIRST_PENALTY = 100.0
_PENALTY_STEPS = range(-6, 7)  # In half decades from there.
_SEARCH_RECORDS = 32_768


class Fit(NamedTuple):
    kernel: Array  # For the features as they are.
    bias: Array
    penalty: float


def fit_head(
    train: Table, validation: Table | None, class_weights: Array | None = None, seed: int = 0
) -> Fit:
    """Chooses the penalty and the temperature on `validation`, or else on a fifth of `train`."""
    classes, multi_label = train.labels.classes, train.labels.multi_label
    weights = np.ones(classes, np.float32) if class_weights is None else class_weights
    problem = _Problem(train, weights, seed)
    most = calibration.sample_size(classes)
    if validation:
        end, held_out = train.count, range(min(validation.count, most))
    else:
        end = train.count - min(train.count // 5, most)
        held_out = range(end, train.count)
    if not held_out:
        return problem.solve(train.count, _FIRST_PENALTY)
    searched = min(end, max(_SEARCH_RECORDS, 10 * classes))

    @functools.lru_cache(maxsize=3)
    def trial(step: int) -> tuple[float, float, Fit]:
        fit = problem.solve(searched, _FIRST_PENALTY * 10 ** (step / 2))
        parts = [(validation or train).read(*block) for block in blocks(held_out)]
        logits = np.concatenate([features @ fit.kernel + fit.bias for features, _ in parts])
        labels = np.concatenate([labels for _, labels in parts])
        # Judged once calibrated, or a strong penalty would lose for its modesty alone.
        temperature, loss = calibration.fit(logits, labels, multi_label)
        return loss, temperature, fit

    best = 0
    for direction in (-1, 1):
        while best + direction in _PENALTY_STEPS and trial(best + direction)[0] < trial(best)[0]:
            best += direction
        if best:
            break
    _, temperature, fit = trial(best)
    if searched < train.count:
        fit = problem.solve(train.count, fit.penalty)
    return Fit(fit.kernel / temperature, fit.bias / temperature, fit.penalty)


@dataclass
class _Problem:
    table: Table
    class_weights: Array
    seed: int

    def __post_init__(self) -> None:
        sample = [*blocks(range(min(self.table.count, _SEARCH_RECORDS)))]
        self._mean = np.mean([self.table.read(*block)[0].mean(axis=0) for block in sample], axis=0)
        squares = [np.square(self.table.read(*b)[0] - self._mean).mean(axis=0) for b in sample]
        deviation = np.sqrt(np.mean(squares, axis=0))
        # A feature that hardly varies here might do so later, and must not then swamp the others.
        self._scale = 1 / np.maximum(deviation, 0.1 * deviation.mean() + 1e-12)

    def solve(self, count: int, penalty: float) -> Fit:
        """Adam under a cosine, on the first `count` records. The last row is the bias."""
        labels = self.table.labels
        weights, mean, square, gradient = np.zeros(
            (4, self.table.width + 1, labels.classes), np.float32
        )
        present = self.class_weights * (np.bincount(labels.ids, minlength=labels.classes) + 0.5)
        absent = self.table.count + 1 - present / self.class_weights if labels.multi_label else 1
        weights[-1] = np.log(present / absent)
        spans, random = [*blocks(range(count))], np.random.default_rng(self.seed)
        passes = max(_PASSES, -(-_LEAST_STEPS // len(spans)))
        order = np.concatenate([random.permutation(len(spans)) for _ in range(passes)])
        for step, number in enumerate(order.tolist(), 1):
            features, truth = self.table.read(*spans[number])
            features -= self._mean
            features *= self._scale
            # NumPy's products would spin for their threads, which on a busy machine takes minutes.
            inputs = tf.convert_to_tensor(features)
            logits = tf.matmul(inputs, weights[:-1]).numpy() + weights[-1]
            errors = self._errors(logits, truth) / len(features)
            gradient[:-1] = tf.matmul(inputs, errors, transpose_a=True)
            gradient[:-1] += penalty / count * weights[:-1]
            gradient[-1] = errors.sum(axis=0)
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (np.square(gradient) - square)
            rate = _RATE * (1 + math.cos(math.pi * step / len(order))) / 2
            rate *= math.sqrt(1 - 0.99**step) / (1 - 0.9**step)
            weights -= rate * mean / (np.sqrt(square) + 1e-8)
        kernel = weights[:-1] * self._scale[:, None]
        return Fit(kernel, weights[-1] - self._mean @ kernel, penalty)

    def _errors(self, logits: Array, truth: Array) -> Array:
        """The loss's gradient with respect to the logits."""
        multi_label = self.table.labels.multi_label
        errors = calibration.probabilities(logits, multi_label)
        if multi_label:
            return np.where(truth, self.class_weights * (errors - 1), errors)
        errors[np.arange(len(truth)), truth] -= 1
        errors *= self.class_weights[truth, None]
        return errors
