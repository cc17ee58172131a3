"""The arithmetic of a step and of the metrics, against Keras and worked examples."""

import os
import pickle
import subprocess
import sys
from contextlib import nullcontext

import keras
import numpy as np
import pytest
import tensorflow as tf

from shardline._model import rng
from shardline._training.backends.tensorflow import batch_norm
from shardline._training.evaluation.metrics import Tally
from shardline._training.optimization.objective import Objective
from shardline._training.optimization.optimizer import Optimizer
from shardline._training.plan import Options
from steps import Batch, fixed_batches, learner_for, take_steps
from support import ROOT
from trainer import NOISY, SMOOTH, optimizer_for, planned


def objective(*flags, counts=(1, 1, 1), multi_label=False):
    options = Options(**planned("train", "in", "out", *SMOOTH, *flags)["options"])
    return Objective(options, multi_label, counts, sum(counts))


@pytest.mark.parametrize("name", ["adamw", "sgd"])
def test_updates_match_keras(name):
    ours = Optimizer(name, 0.1, 1, 0.01, 0, 5)
    theirs = {
        "adamw": keras.optimizers.AdamW(0.1, weight_decay=0.01, epsilon=1e-8),
        "sgd": keras.optimizers.SGD(0.1, momentum=0.9),
    }[name]
    start, *gradients = np.random.default_rng(0).normal(size=(6, 4, 3)).astype(np.float32)
    variable = keras.Variable(start)
    weight, slots = tf.constant(start), [tf.zeros_like(start)] * ours.slots
    for count, gradient in enumerate(gradients, 1):
        weight, *slots = ours.update(weight, slots, gradient, 0.1, tf.constant(float(count)))
        l2 = 0.01 * variable.numpy() if name == "sgd" else 0
        theirs.apply([tf.constant(gradient + l2)], [variable])
    np.testing.assert_allclose(weight, variable.numpy(), atol=1e-5)


def test_biases_and_normalisation_do_not_decay():
    zeros = tf.zeros(3)
    moved, _ = Optimizer("sgd", 1, 1, 0.5, 0, 5).update(tf.ones(3), [zeros], zeros, 1.0, 1.0)
    np.testing.assert_array_equal(moved, 1)


def test_the_rate_warms_up_and_then_follows_a_cosine():
    rates = Optimizer("sgd", 2, 1, 0, 4, 104).rate(np.array([0, 1, 3, 4, 54, 104]))
    np.testing.assert_allclose(rates, [0.5, 1, 2, 2, 1, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("flags", "backbone", "head"),
    [
        ((), 5e-5, 5e-3),
        (("--learning-rate", 0.1), 0.1, 0.1),
        (("--optimizer", "sgd", "--batch-size", 512), 0.02, 0.2),
    ],
)
def test_in_fine_tuning_the_head_learns_faster(flags, backbone, head):
    options = Options(**planned("train", "in", "out", "--model", "ResNet50", *flags)["options"])
    plan = optimizer_for(options, 10, pretrained=True)
    assert (plan.peak_rate, plan.peak_rate * plan.head_boost) == pytest.approx((backbone, head))


def test_losses_match_keras():
    logits, targets = tf.constant([[1.0, -2, 0.5], [0, 3, 1]]), tf.one_hot([0, 2], 3)
    for multi_label, loss in (
        (False, keras.losses.categorical_crossentropy),
        (True, keras.losses.binary_crossentropy),
    ):
        ours = objective("--label-smoothing", 0.1, multi_label=multi_label).losses(logits, targets)
        theirs = loss(targets, logits, from_logits=True, label_smoothing=0.1)
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)

    balanced = objective("--class-weights", "balanced", counts=(30, 0, 10)).losses(logits, targets)
    np.testing.assert_allclose(
        balanced / objective().losses(logits, targets), [2 / 3, 2], rtol=1e-5
    )


@pytest.mark.parametrize("flag", ["--mixup", "--cutmix"])
def test_targets_follow_the_pixels_that_were_mixed(flag):
    # An image of class k is 1 in channel k, so its mean colour is its target.
    images = np.eye(3, dtype=np.uint8)[:, None, None, :].repeat(16, 1).repeat(16, 2)
    batch = Batch(*map(tf.constant, (images, [0, 1, 2], [True] * 3, [0, 1, 2])))
    mixer, shares = objective(flag, 1), set()
    for draw in range(5):
        mixed, targets = mixer.examples(batch, (0, draw))
        np.testing.assert_allclose(np.mean(mixed, axis=(1, 2)), targets, atol=1e-5)
        assert (set(np.unique(mixed)) == {0, 1}) == (flag == "--cutmix")
        shares.add(float(targets[0, 0]))
    assert len(shares) > 3


def test_padding_changes_nothing():
    batches = fixed_batches()
    other = batches._replace(
        images=np.where(batches.mask[..., None, None, None], batches.images, 7),
        labels=np.where(batches.mask, batches.labels, 2),
    )
    np.testing.assert_equal(*(take_steps(learner_for(*NOISY)[0], b) for b in (batches, other)))


def test_batch_statistics_are_right_after_a_few_steps():
    batches = fixed_batches(steps=3)
    learner, _ = learner_for(*NOISY, "--learning-rate", 0)
    kernel, _, _, _, mean, variance, *_ = take_steps(learner, batches)
    pixels = batches.images[batches.mask].astype(np.float32) / 128 - 1
    features = tf.nn.conv2d(pixels, kernel, 1, "VALID").numpy()
    np.testing.assert_allclose(mean, features.mean(axis=(0, 1, 2)), atol=0.06)
    np.testing.assert_allclose(variance, features.var(axis=(0, 1, 2)), rtol=0.3)


@pytest.mark.parametrize("shape", [(4, 3, 2, 5), (1, 1, 1, 5), (4, 5)])
def test_fused_normalisation_matches_keras(shape):
    values, pull = np.random.default_rng(0).normal(3, 2, (2, *shape)).astype(np.float32)

    def one_step(fuses):
        layer = keras.layers.BatchNormalization(momentum=0.5)
        network = keras.Sequential([keras.Input(shape[1:]), layer])

        @tf.function(autograph=False)
        def step(x):
            with tf.GradientTape() as tape, batch_norm.fused(network) if fuses else nullcontext():
                tape.watch(x)
                y = network(x, training=True)
            return y, *tape.gradient(y, [x, layer.gamma.value, layer.beta.value], tf.constant(pull))

        kinds = {op.type for op in step.get_concrete_function(values).graph.get_operations()}
        assert ("FusedBatchNormV3" in kinds) == (fuses and len(shape) == 4)
        return *step(values), *network.get_weights()

    for ours, theirs in zip(one_step(True), one_step(False), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_the_whole_step_compiles_under_xla_as_on_a_tpu():
    flags = (*NOISY, "--mixup", 0.2, "--cutmix", 1, "--class-weights", "balanced")
    learner, _ = learner_for(*flags, "--precision", "bfloat16")
    batch = Batch(*(tf.constant(part[0]) for part in fixed_batches()))
    step = tf.function(learner._replicas.replica_step, jit_compile=True, autograph=False)
    assert "<=" not in step.experimental_get_compiler_ir(batch)("hlo")  # A dynamic dimension.
    assert np.isfinite(step(batch)).all()
    assert learner.step == 1


def test_xla_and_several_steps_a_call_give_the_same_weights():
    batches = fixed_batches()
    learner, _ = learner_for(*SMOOTH, "--xla", "on", "--steps-per-call", 3)
    batches_left = iter(tf.data.Dataset.from_tensor_slices(batches))
    assert [learner.train(batches_left, steps).images for steps in (3, 2)] == [24, 11]
    expected = take_steps(learner_for(*SMOOTH)[0], batches)
    for weight, value in zip(learner.weights, expected, strict=True):
        np.testing.assert_allclose(weight, value, atol=1e-5)


def test_a_loss_that_overflows_float16_costs_only_its_step():
    flags = ("--model", "zoo:too_loud_for_float16", "--size", 8, "--precision", "float16")
    learner, _ = learner_for(*flags, "--epochs", 30)
    batches = fixed_batches(steps=24)
    batches.images[:] = 0
    batches.images[1::2, 0] = 255  # One image of every other step, so twelve in all.
    batches_left = iter(tf.data.Dataset.from_tensor_slices(batches))
    sums = [learner.train(batches_left, 1) for _ in range(24)]
    assert sums[1].loss / sums[1].images == pytest.approx(np.log(3), abs=0.01)
    state = learner.snapshot()
    assert (state["step"], state["updates"], state["loss_scale"]) == (24, 12, 2**15)


def test_keys_are_split_as_tensorflow_splits_them():
    for key in tf.constant([[0, 0], [7, 12345], [-5, 2**31 - 1]]):
        np.testing.assert_array_equal(rng.split(key), tf.random.split(key))
        np.testing.assert_array_equal(rng.fold_in(key, 3), tf.random.fold_in(key, 3))
        np.testing.assert_array_equal(rng.uniform((4,), key), tf.random.stateless_uniform([4], key))


def test_the_same_step_runs_on_jax():
    common = ("--size", 8, "--epochs", 5, "--label-smoothing", 0.1, "--class-weights", "balanced")
    steady = (*common, "--model", "zoo:normalised", "--learning-rate", 0.05)
    cases = [(*steady, "--optimizer", name) for name in ("adamw", "sgd")]
    cases.append((*common, "--model", "trainer:noisy", "--mixup", 1, "--cutmix", 1))
    learners = [learner_for(*flags)[0] for flags in cases]
    jobs = [
        (planned("train", "in", "out", *flags)["options"], learner.snapshot())
        for flags, learner in zip(cases, learners, strict=True)
    ]
    batches = fixed_batches()
    on_jax = subprocess.run(
        [sys.executable, ROOT / "tests/helpers/jax_steps.py"],
        input=pickle.dumps((jobs, tuple(batches))),
        env=os.environ | {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"},
        stdout=subprocess.PIPE,
        check=True,
    )
    *steady_states, noisy_state = pickle.loads(on_jax.stdout)

    for learner, state in zip(learners, steady_states, strict=False):
        take_steps(learner, batches)
        for key, expected in learner.snapshot().items():
            if key != "steps_at_scale":
                np.testing.assert_allclose(state[key], expected, atol=1e-5, err_msg=key)
    # Its random numbers are JAX's own.
    for key, start in jobs[-1][1].items():
        if key.startswith("weight/"):
            assert 0 < np.abs(noisy_state[key] - start).max() < np.inf


def test_metrics_on_a_worked_example():
    tally = Tally(list("abcdefg"), multi_label=False)
    falling = -np.arange(7.0)
    tally.add(np.array([falling, falling]), np.array([0, 4]), np.array([10, 11]))
    tally.add(np.array([falling, np.roll(falling, 1)]), np.array([5, 1]), np.array([12, 13]))
    metrics = tally.to_json()
    assert (metrics["count"], metrics["top1"], metrics["top5"]) == (4, 0.5, 0.75)
    assert metrics["per_class"]["a"] == {"precision": 1 / 3, "recall": 1, "count": 1}
    assert metrics["per_class"]["e"] == {"precision": None, "recall": 0, "count": 1}
    assert [mistake.record for mistake in tally.mistakes] == [12, 11]
