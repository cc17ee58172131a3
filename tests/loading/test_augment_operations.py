"""The augmentation stage against Pillow, and against the policies as torchvision publishes them."""

import math
import subprocess
from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from support import ROOT

DRIVER = ROOT / "build/cpp/shardline/image/augment_driver"
BINS = 31


def affine(image, *matrix):
    return image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.NEAREST)


# Each operation as Pillow does it, and the most levels by which a sample may differ.
OPERATIONS = {
    "Identity": (lambda image, _: image, 0),
    "ShearX": (lambda image, m: affine(image, 1, m, 0, 0, 1, 0), 0),
    "ShearY": (lambda image, m: affine(image, 1, 0, 0, m, 1, 0), 0),
    "TranslateX": (lambda image, m: affine(image, 1, 0, -m, 0, 1, 0), 0),
    "TranslateY": (lambda image, m: affine(image, 1, 0, 0, 0, 1, -m), 0),
    "Rotate": (lambda image, m: image.rotate(m), 0),
    "Brightness": (lambda image, m: ImageEnhance.Brightness(image).enhance(1 + m), 1),
    "Color": (lambda image, m: ImageEnhance.Color(image).enhance(1 + m), 1),
    "Contrast": (lambda image, m: ImageEnhance.Contrast(image).enhance(1 + m), 1),
    "Sharpness": (lambda image, m: ImageEnhance.Sharpness(image).enhance(1 + m), 1),
    "Posterize": (lambda image, m: ImageOps.posterize(image, int(m)), 0),
    "Solarize": (lambda image, m: ImageOps.solarize(image, m), 0),
    "AutoContrast": (lambda image, _: ImageOps.autocontrast(image), 1),
    "Equalize": (lambda image, _: ImageOps.equalize(image), 0),
}


def magnitudes(policy, name, size):
    """A row for each bin: its magnitude with a positive sign, and with a negative."""
    wide = policy == "trivial"
    shift = (32, 32) if wide else np.multiply(size, 150 / 331)
    limits = {
        **dict.fromkeys(["ShearX", "ShearY"], 0.99 if wide else 0.3),
        **dict(zip(["TranslateX", "TranslateY"], shift, strict=True)),
        "Rotate": 135 if wide else 30,
        **dict.fromkeys(["Brightness", "Color", "Contrast", "Sharpness"], 0.99 if wide else 0.9),
    }
    if name in limits:
        signed = np.outer(np.linspace(0, limits[name], BINS), [1, -1])
        return np.trunc(signed) if name.startswith("Translate") else signed
    unsigned = {
        "Posterize": 8 - np.linspace(0, 6 if wide else 4, BINS).round(),
        "Solarize": np.linspace(255, 0, BINS),
    }
    return np.outer(unsigned.get(name, np.zeros(BINS)), [1, 1])


def drive(*words, given=None):
    command = [DRIVER, *map(str, words)]
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout


def noise(width, height):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def dull(width, height):
    """Each channel has a range of its own, and most pixels lie at its dark end."""
    return ((noise(width, height) / 255) ** 3 * [90, 200, 30] + [10, 40, 200]).astype(np.uint8)


PICTURES = {
    "noise": noise(224, 224),
    "dull": dull(101, 58),
    "tall": dull(18, 75),
    "flat": np.full((20, 30, 3), [0, 77, 255], np.uint8),
    **{f"{w}x{h}": noise(w, h) for w, h in [(1, 1), (1, 9), (9, 1), (2, 2), (3, 3)]},
}


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("policy", ["trivial", "rand"])
def test_each_operation_matches_pillow_at_every_magnitude(policy, name):
    pillow, tolerance = OPERATIONS[name]
    for title, pixels in PICTURES.items():
        image = Image.fromarray(pixels)
        output = drive("apply", policy, *image.size, name, given=pixels.tobytes())
        results = np.frombuffer(output, np.uint8).reshape(-1, *pixels.shape)
        for magnitude, ours in zip(magnitudes(policy, name, image.size).flat, results, strict=True):
            theirs = np.asarray(pillow(image, magnitude), np.int16)
            assert np.abs(ours - theirs).max() <= tolerance, (title, magnitude)


def assert_drawn_with(chances, draws):
    """Pearson's test, at five standard deviations."""
    counts = Counter(draws)
    assert counts.keys() == chances.keys()
    scale = len(draws) / sum(chances.values())
    misfit = sum((counts[key] - n * scale) ** 2 / (n * scale) for key, n in chances.items())
    assert misfit < len(chances) + 5 * math.sqrt(2 * len(chances))


def drawn_steps(policy, size):
    lines = drive("steps", policy, *size, 60_000).decode().splitlines()
    return [
        tuple((name, round(float(m), 6)) for name, m in zip(words[::2], words[1::2], strict=True))
        for words in map(str.split, lines)
    ]


def published_steps(policy, size, bins):
    return [
        (name, round(float(magnitude), 6))
        for name in OPERATIONS
        for magnitude in magnitudes(policy, name, size)[bins].flat
    ]


def test_trivial_augment_draws_one_operation_bin_and_sign_evenly():
    steps = published_steps("trivial", (224, 160), slice(None))
    assert_drawn_with(Counter((step,) for step in steps), drawn_steps("trivial", (224, 160)))


def test_rand_augment_draws_two_independent_operations_at_bin_9():
    steps = published_steps("rand", (224, 160), 9)
    pairs = Counter((first, second) for first in steps for second in steps)
    assert_drawn_with(pairs, drawn_steps("rand", (224, 160)))


def drawn_boxes(probability, size):
    return np.array(drive("boxes", probability, *size, 20_000).split(), int).reshape(-1, 4).T


@pytest.mark.parametrize("probability", [0, 0.1, 0.5, 1])
def test_erasing_happens_as_often_as_asked(probability):
    _, _, width, _ = drawn_boxes(probability, (224, 224))
    error = 4 * math.sqrt(probability * (1 - probability) / len(width))
    assert abs(np.mean(width > 0) - probability) <= error


@pytest.mark.parametrize("size", [(224, 224), (300, 150)])
def test_erased_boxes_have_the_published_areas_aspects_and_places(size):
    random = np.random.default_rng(0)
    area = math.prod(size) * random.uniform(0.02, 0.33, 200_000)
    aspect = np.exp(random.uniform(math.log(0.3), math.log(3.3), len(area)))
    sides = np.sqrt([area / aspect, area * aspect]).round().astype(int).T
    sides = sides[(sides < size).all(axis=1)]
    published = (*random.integers(0, size - sides + 1).T, *sides.T)

    def measures(x, y, width, height):
        return x, y, x + width, y + height, width * height, height / width

    for ours, theirs in zip(measures(*drawn_boxes(1, size)), measures(*published), strict=True):
        # Kolmogorov and Smirnov's test, at one chance in a thousand.
        below = [np.searchsorted(np.sort(v), ours) / len(v) for v in (ours, theirs)]
        assert np.abs(below[0] - below[1]).max() < 0.0145
    x, y, width, height = drawn_boxes(1, size)
    assert (x.min(), y.min(), (x + width).max(), (y + height).max()) == (0, 0, *size)
