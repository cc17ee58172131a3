"""Learns how to pool a frozen backbone's tokens: by queries, trained with a linear layer on top."""

import math
from typing import NamedTuple

import numpy as np

from shardline._base.arrays import Array
from shardline._model.dinov2.on_cpu import attended, widened
from shardline._training.evaluation.calibration import errors_of

_BATCH = 64
_EPOCHS = 12
_LEAST_STEPS = 300
_WARMUP_STEPS = 20
_RATES = (0.005, 0.001, 0.001)  # Of the queries, the kernel and the bias.
_PATCHES_SEEN = 48  # In a step. Leaving out the others is quicker, and regularises.
_SMOOTHING = 0.05
_FOR_STATISTICS = 256


class Head(NamedTuple):
    """For tokens as the backbone gives them. The first query is zero, and so takes their mean."""

    queries: Array
    kernel: Array
    bias: Array

    def features(self, tokens: Array) -> Array:
        """As `network.pooled`."""
        rows = []
        for start in range(0, len(tokens), _BATCH):
            some = widened(tokens[start : start + _BATCH])
            pooled = attended(some[:, 1:], self.queries) @ some[:, 1:]
            rows.append(np.concatenate([some[:, :1], pooled], axis=1).reshape(len(some), -1))
        return np.concatenate(rows)

    def logits(self, tokens: Array) -> Array:
        return np.asarray(self.features(tokens) @ self.kernel + self.bias)


def fit(
    tokens: Array,
    labels: Array,
    class_weights: Array,
    queries: int,
    seed: list[int],
    briefly: bool = False,
) -> Head:
    """Adam under a cosine, with dropout of patches and of features. `labels` are as in a batch."""
    random, (count, length, width) = np.random.default_rng(seed), tokens.shape
    sample = widened(tokens[:_FOR_STATISTICS])
    first, patches = sample[:, 0], sample[:, 1:].reshape(-1, width)
    centre = np.concatenate([first.mean(axis=0), np.tile(patches.mean(axis=0), queries)])
    spread = patches.std(axis=0) + 1e-3
    scale = 1 / np.concatenate(
        [np.maximum(first.std(axis=0), 0.1 * spread), np.tile(spread, queries)]
    )
    is_learnt = (np.arange(queries) > 0) / spread[:, None].astype(np.float32)

    weights = [
        random.normal(0, 0.05, (width, queries)).astype(np.float32),
        np.zeros((len(scale), len(class_weights)), np.float32),
        np.zeros(len(class_weights), np.float32),
    ]
    if labels.ndim > 1:  # The steps would not take the bias this far.
        present = labels.sum(axis=0) + 0.5
        weights[2] += np.log(present / (count + 1 - present))
    means, squares = ([np.zeros_like(each) for each in weights] for _ in range(2))
    # Few images are learnt in fewer steps.
    steps = max(int(np.clip(count, _LEAST_STEPS / 3, _LEAST_STEPS)), _EPOCHS * count // _BATCH)
    steps = max(steps // 3, _LEAST_STEPS // 6) if briefly else steps
    order = np.concatenate([random.permutation(count) for _ in range(steps * _BATCH // count + 1)])
    for step, rows in enumerate(order[: steps * _BATCH].reshape(steps, -1), 1):
        seen = 1 + random.permutation(length - 1)[: _PATCHES_SEEN // (1 + briefly)]
        x = widened(tokens[rows[:, None], seen])
        attention = attended(x, weights[0] * is_learnt)
        pooled = np.concatenate([widened(tokens[rows, :1]), attention @ x], axis=1).reshape(
            _BATCH, -1
        )
        kept = random.integers(2, size=pooled.shape, dtype=np.uint8) * (2 * scale)
        features = (pooled - centre) * kept
        logits = features @ weights[1] + weights[2]

        errors = errors_of(logits, labels[rows], _SMOOTHING) / _BATCH
        for_pooled = ((errors @ weights[1].T) * kept)[:, width:].reshape(_BATCH, queries, width)
        for_attention = for_pooled @ x.transpose(0, 2, 1)
        for_attention -= (attention * for_attention).sum(axis=2, keepdims=True)
        for_scores = (attention * for_attention).transpose(0, 2, 1).reshape(-1, queries)
        gradients = (
            (x.reshape(-1, width).T @ for_scores) * is_learnt,
            features.T @ errors,
            errors.sum(axis=0),
        )

        pace = min(step / _WARMUP_STEPS, 1) * (1 + math.cos(math.pi * step / steps)) / 2
        pace *= math.sqrt(1 - 0.99**step) / (1 - 0.9**step)
        for weight, mean, square, gradient, rate in zip(
            weights, means, squares, gradients, _RATES, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (np.square(gradient) - square)
            weight -= pace * rate * mean / (np.sqrt(square) + 1e-8)
    kernel = weights[1] * scale[:, None]
    return Head(
        weights[0] * is_learnt, kernel, weights[2] - centre @ kernel + np.log(class_weights)
    )
