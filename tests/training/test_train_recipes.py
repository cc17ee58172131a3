"""Defaults at scale, what refines a step, several labels, and calibrated figures."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from sklearn import metrics

import shardline
from shardline._base.errors import UsageError
from shardline._model import models
from shardline._model.card import Card
from shardline._training.evaluation import calibration
from shardline._training.evaluation.metrics import Tally
from shardline._training.optimization import defaults
from shardline._training.optimization.defaults import Start
from shardline._training.optimization.objective import Objective
from shardline._training.plan import Options
from steps import fixed_batches, learner_for, take_steps
from support import write
from trainer import (
    SMOOTH,
    checkpoint,
    colour_dataset,
    exported_weights,
    pack,
    planned,
    run,
)

MULTI = ("--split=train=1", "--label-separator=;")
SGD = ("--optimizer", "sgd", "--weight-decay", 0, "--warmup-epochs", 0)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return colour_dataset(tmp_path_factory.mktemp("data"), train=15, validation=10)


def options_for(*flags):
    return Options(**planned("train", "in", "out", "--model", "ResNet50", *flags)["options"])


@pytest.mark.parametrize(
    ("batch", "start", "steps", "backbone", "head"),
    [
        (256, Start(True, True, fitted_head=True), 10_000, 1e-4, 1e-4),
        (1024, Start(True, True, fitted_head=True), 10_000, 2e-4, 2e-4),
        (8192, Start(True, True), 10_000, 2e-4, 1e-3),
        (256, Start(True, True), 1000, 1e-4, 5e-3),
        (4096, Start(False), 10_000, 4e-3, 4e-3),  # As ConvNeXt from scratch.
    ],
)
def test_rates_stop_growing_with_the_batch(batch, start, steps, backbone, head):
    used = defaults.settle(options_for("--batch-size", batch), start, steps, False)
    assert (used.learning_rate, used.head_learning_rate) == pytest.approx((backbone, head))


def test_the_first_releases_runs_keep_its_rates():
    used = defaults.settle_as_first_release(options_for("--batch-size", 256), warm=True)
    assert (used.learning_rate, used.head_learning_rate) == pytest.approx((4e-4, 0.04))
    assert (used.layer_decay, used.clip_norm) == (1, 0)


def first_step(*flags):
    """How far it moves each weight."""
    learner, _ = learner_for(*flags)
    before = learner.get_weights()
    batches = fixed_batches(2)
    after = take_steps(learner, batches._make(field[:1] for field in batches))
    return [a - b for a, b in zip(after, before, strict=True)]


def test_clipping_and_layer_decay_scale_the_step():
    flags = (*SMOOTH, *SGD, "--learning-rate", 1)
    plain = first_step(*flags)
    clipped, _ = tf.clip_by_global_norm(plain, 0.01)
    for ours, expected in zip(first_step(*flags, "--clip-norm", 0.01), clipped, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-7)
    np.testing.assert_allclose(first_step(*flags, "--clip-norm", 100)[0], plain[0], atol=1e-7)

    def deep(num_classes, size):
        hidden = [keras.layers.Dense(4) for _ in range(13)]
        start = [keras.Input((size, size, 3)), keras.layers.GlobalAveragePooling2D()]
        return keras.Sequential([*start, *hidden, keras.layers.Dense(num_classes)])

    card = Card("deep", False, 8, "center", list("abc"), False)
    depths = models.build(card, 0, builder=models.from_function(deep)).depths()
    assert list(depths.values()) == [*np.repeat(range(12, -1, -1), 2), 0, 0]

    flags = ("--model", "zoo:two_convolutions", *flags[2:])
    decayed = first_step(*flags, "--layer-decay", 0.9)
    for ours, usual, share in zip(decayed, first_step(*flags), [0.9**12, 1, 1, 1], strict=True):
        np.testing.assert_allclose(ours, share * usual, atol=1e-6)


def test_the_average_is_what_is_validated_and_exported():
    batches = fixed_batches()
    plain, _ = learner_for(*SMOOTH, "--epochs", 5)
    expected = plain.get_weights()
    for count in range(1, 6):
        weights = take_steps(plain, batches._make(field[count - 1 : count] for field in batches))
        decay = min(0.2, count / (count + 9))
        expected = [decay * e + (1 - decay) * w for e, w in zip(expected, weights, strict=True)]
    averaged, _ = learner_for(*SMOOTH, "--epochs", 5, "--ema", 0.2)
    take_steps(averaged, batches)
    for ours in (averaged.get_weights(), averaged.weights):
        for weight, value in zip(ours, expected, strict=True):
            np.testing.assert_allclose(weight, value, atol=1e-6)


def test_four_accumulated_batches_of_8_are_one_of_32(dataset, tmp_path):
    flags = (*SMOOTH, "--epochs", 3)
    run("train", dataset, tmp_path / "whole", *flags, "--batch-size", 32)
    run("train", dataset, tmp_path / "parts", *flags, "--batch-size", 8, "--accumulate", 4)
    whole, parts = checkpoint(tmp_path / "whole"), checkpoint(tmp_path / "parts")
    assert whole["state/step"] == 6
    for name, value in whole.items():
        np.testing.assert_allclose(parts[name], value, atol=1e-6, err_msg=name)


def test_accumulation_compiles_with_statistics_and_dropout():
    flags = ("--model", "trainer:noisy", "--size", 8, "--xla", "on", "--ema", 0.9, "--clip-norm", 1)
    learner, _ = learner_for(*flags, "--accumulate", 2)
    sums = learner.train(iter(tf.data.Dataset.from_tensor_slices(fixed_batches())), 1)
    assert sums.images == 8
    assert learner.snapshot()["weight/batch_normalization/moving_mean"].all()


def test_training_at_a_smaller_size_and_calibration(dataset, tmp_path):
    flags = ("--model", "trainer:smooth", "--size", 16, "--train-size", 8, "--batch-size", 8)
    result = run("train", dataset, tmp_path, *flags, "--epochs", 3, "--learning-rate", 0.02)
    validation = result["metrics"]["validation"]
    assert validation["loss"] < result["history"][result["exported_epoch"] - 1]["validation/loss"]
    evaluated = run("evaluate", tmp_path, dataset)["validation"]
    assert evaluated["loss"] == pytest.approx(validation["loss"], abs=1e-5)
    images = next(shardline.open(dataset).batches("validation", 4, 16)).images
    model = tf.saved_model.load(tmp_path / "model")
    served = model.logits(images)
    np.testing.assert_allclose(shardline.load(tmp_path)(images), served, atol=1e-4)

    page = (tmp_path / "report.html").read_text()
    for words in ("Time taken", "95% interval", 'aria-label="calibration"', "<th>train_size</th>"):
        assert words in page
    assert "top-5" not in page

    with pytest.raises(UsageError, match="cannot take that --train-size"):
        run("train", dataset, tmp_path / "flat", "--model", "zoo:flat", *flags[2:])


@pytest.mark.parametrize("multi_label", [False, True])
def test_the_temperature_undoes_overconfidence(multi_label):
    random = np.random.default_rng(0)
    true = 2 * random.normal(size=(20_000, 6))
    labels = (true + random.gumbel(size=true.shape)).argmax(axis=1)
    if multi_label:
        labels = true + random.logistic(size=true.shape) > 0
    temperature, _ = calibration.fit(3 * true, labels, multi_label)
    assert temperature == pytest.approx(3, rel=0.05)
    errors = []
    for divisor in (1, temperature):
        tally = Tally(list("abcdef"), multi_label, divisor)
        tally.add(3 * true, labels, np.arange(len(true)))
        errors.append(tally.to_json()["calibration_error"])
    assert errors[1] < 0.025 < 0.1 < errors[0]


def test_a_rare_absent_class_is_best_answered_with_its_smoothing():
    options = options_for("--label-smoothing", 0.1, "--class-weights", "balanced")
    logits = tf.range(-6, 6, 0.01)[:, None]
    objective = Objective(options, True, [10], 1000)
    for present, best in ((0.0, 0.05), (1.0, 0.95)):
        losses = objective.losses(logits, tf.fill(logits.shape, present))
        assert float(tf.sigmoid(logits[np.argmin(losses), 0])) == pytest.approx(best, abs=0.002)


def test_several_labels_start_from_the_prior_and_learn_at_any_class_count(dataset, tmp_path):
    images = sorted((dataset.parent / "images").glob("train/*/*"))
    rows = [f"{p},{p.parent.name}{';rare' * (i == 0)}" for i, p in enumerate(images)]
    labels = write(tmp_path / "labels.csv", "\n".join(["path,labels", *rows]).encode())
    moves = []
    for unused in (0, 60):
        names = ["blue", "green", "red", "rare", *(f"other{i}" for i in range(unused))]
        classes = write(tmp_path / f"{unused}.txt", "\n".join(names).encode())
        packed = pack(labels, tmp_path / f"ds{unused}", "--classes", classes, *MULTI)
        flags = ("--model", "zoo:blank", "--size", 8, *SGD, "--epochs", 1, "--batch-size", 45)
        run("train", packed, tmp_path / f"out{unused}", *flags, "--learning-rate", 0.1)
        kernel, bias = exported_weights(tmp_path / f"out{unused}")
        np.testing.assert_allclose(tf.sigmoid(bias[:4]), [1 / 3] * 3 + [1 / 45], atol=0.02)
        moves.append(kernel[:, :4])
    assert np.abs(moves[0]).max() > 1e-3
    np.testing.assert_allclose(*moves, atol=1e-6)
    assert json.loads((tmp_path / "out0/options.json").read_text())["select_by"] == "map"


def test_figures_match_scikit_learns():
    random = np.random.default_rng(0)
    truth = random.random((900, 7)) < np.linspace(0.02, 0.5, 7)
    logits = 2 * truth + 1.5 * random.normal(size=truth.shape) - 2
    several, one = Tally(list("abcdefg"), True), Tally(list("abcdefg"), False)
    labels = truth.argmax(axis=1)
    for part in np.split(np.arange(900), 3):
        several.add(logits[part], truth[part], part)
        one.add(logits[part], labels[part], part)
    ours = several.means() | one.means()
    theirs = {
        "map": metrics.average_precision_score(truth, logits),
        "f1": metrics.f1_score(truth, logits > 0, average="micro"),
        "macro_f1": metrics.f1_score(truth, logits > 0, average="macro"),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, logits.argmax(axis=1)),
    }
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, abs=2e-4)


def test_the_exported_epoch_is_selected_by_what_was_asked(dataset, tmp_path, monkeypatch):
    figures = [(0.9, 0.5), (0.7, 0.6), (0.8, 0.4)]
    means, seen = Tally.means, []

    def scripted(tally):
        seen.extend([] if tally in seen else [tally])
        accuracy, balanced = figures[seen.index(tally) % 3]
        return means(tally) | {"accuracy": accuracy, "balanced_accuracy": balanced}

    flags = (*SMOOTH, "--epochs", 3, "--select-by")
    with pytest.raises(UsageError, match="no map"):
        run("train", dataset, tmp_path, *flags, "map")
    monkeypatch.setattr(Tally, "means", scripted)
    assert run("train", dataset, tmp_path, *flags, "balanced_accuracy")["exported_epoch"] == 2
