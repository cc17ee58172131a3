"""Temperature scaling: one divisor for the logits, which makes probabilities match frequencies."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from shardline._base.arrays import Array

LEAST_IMAGES = 30  # Fewer say too little.
_SAMPLE_VALUES = 1 << 22
_REACH = math.log(20)


def sample_size(classes: int) -> int:
    """How many images are enough for one number, and few enough to hold."""
    return min(max(_SAMPLE_VALUES // classes, 1000), 20_000)


def probabilities(logits: Array, multi_label: bool) -> Array:
    # Far smaller values would be subnormal, which slows whatever is computed from them.
    if multi_label:
        return np.asarray(1 / (1 + np.exp(-logits.clip(-30, 30))))
    powers = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
    powers /= powers.sum(axis=1, keepdims=True)
    return np.asarray(powers)


def errors_of(logits: Array, truth: Array, smoothing: float = 0) -> Array:
    """The loss's gradient with respect to the logits. Only single labels are smoothed."""
    errors = probabilities(logits, multi_label := truth.ndim == 2)
    if multi_label:
        return np.asarray(errors - (truth > 0))
    errors[np.arange(len(truth)), truth] -= 1 - smoothing
    return np.asarray(errors - smoothing / logits.shape[1])


def fit(logits: Array, labels: Array, multi_label: bool) -> tuple[float, float]:
    """The temperature with the least loss, and that loss.

    As in Platt's method, labels get the doubt that one more observation would leave. Otherwise a
    model that made no mistake here would claim certainty.
    """
    if multi_label:
        doubt = 1 / (labels.size + 2)
        target = float((logits * (doubt + (1 - 2 * doubt) * labels)).sum())
    else:
        doubt = 1 / (len(labels) + 2)
        right = logits[np.arange(len(labels)), labels]
        target = float(((1 - doubt) * right + doubt * logits.mean(axis=1)).sum(dtype=np.float64))

    low, high = -_REACH, _REACH  # The loss is convex in the inverse of the temperature.
    for _ in range(14):
        middle = (low + high) / 2
        expected = probabilities(logits * math.exp(middle), multi_label) * logits
        low, high = (low, middle) if expected.sum(dtype=np.float64) > target else (middle, high)
    sharpness = math.exp((low + high) / 2)
    scaled = logits * sharpness
    totals = np.logaddexp(0, scaled) if multi_label else np.logaddexp.reduce(scaled, axis=1)
    return 1 / sharpness, float(totals.sum(dtype=np.float64) - sharpness * target) / len(labels)


def temperature_for(answers: Iterable[Sequence[Array]], classes: int, multi_label: bool) -> float:
    """From the first of `answers`, which each start with logits and labels."""
    parts, wanted = [], sample_size(classes)
    for logits, labels, *_ in answers:
        parts.append((logits[:wanted], labels[:wanted]))
        if (wanted := wanted - len(logits)) <= 0:
            break
    logits, labels = map(np.concatenate, zip(*parts, strict=True))
    return fit(logits, labels, multi_label)[0] if np.isfinite(logits).all() else 1.0
