"""Users' own models: where their logits come from, and what Keras would do in training them."""

import random
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf

import zoo
from shardline._base.errors import UsageError
from shardline._model import models
from shardline._model.card import Card
from steps import distribute, fixed_batches, learner_for, take_steps
from trainer import Child

IMAGES = fixed_batches().images[0]


def build(name, **arguments):
    return models.build(Card(f"zoo:{name}", False, 8, "center", list("abc"), False), 0, **arguments)


def learner(name, *flags):
    return learner_for("--model", f"zoo:{name}", "--size", 8, *flags)[0]


@pytest.mark.parametrize(
    "name",
    [
        "softmax_activation",
        "softmax_by_another_name",
        "softmax_layer",
        "softmax_then_cast",
        "softmax_lambda",
        "softmax_op",
        "sigmoid_op",
        "softmax_within",
        "softmax_in_call",
    ],
)
def test_a_final_squashing_is_left_out(name):
    plain = build("plain")
    weights = [1000 * weight for weight in plain.network.get_weights()]  # It would saturate.
    expected = plain.infer(weights, IMAGES)
    squashed = build(name)
    np.testing.assert_allclose(squashed.infer(weights, IMAGES), expected, rtol=1e-4)
    assert squashed.head == [1, 2]
    squashed.network.set_weights(weights)
    np.testing.assert_allclose(squashed.as_keras_model(8)(IMAGES), expected, rtol=1e-4)


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", ["softmax_op", "softmax_then_cast"])
def test_a_final_squashing_is_found_in_16_bits(name, precision):
    plain = build("plain")
    weights = plain.network.get_weights()
    logits = build(name, precision=precision).infer(weights, IMAGES)
    np.testing.assert_allclose(logits, plain.infer(weights, IMAGES), atol=0.01)


@pytest.mark.parametrize(
    ("name", "words"),
    [("softmax_out_of_reach", "Take out its final softmax"), ("two_outputs", "gives a list")],
)
def test_a_model_without_logits_is_refused(name, words):
    with pytest.raises(UsageError, match=words):
        build(name)


@pytest.mark.parametrize(
    ("name", "head_of"),
    [
        ("gated", lambda network: network.head.weights),
        ("own_matrix", lambda network: [network.prototypes]),
        ("normalised_logits", lambda network: network.weights[-6:]),
        ("convolutional_head", lambda network: network.weights[-2:]),
    ],
)
def test_the_head_is_what_gives_the_logits(name, head_of):
    classifier = build(name, frozen=True)
    weights, head = classifier.network.weights, head_of(classifier.network)
    assert [id(weights[i]) for i in classifier.head] == [id(weight) for weight in head]
    assert [id(weights[i]) for i in classifier.trainable] == [id(w) for w in head if w.trainable]


def test_a_sigmoid_gate_stays():
    classifier = build("gated")
    untouched = zoo.gated(3)
    untouched(IMAGES.astype(np.float32))
    logits = classifier.infer(untouched.get_weights(), IMAGES)
    np.testing.assert_allclose(logits, untouched(IMAGES.astype(np.float32)), atol=1e-6)


def test_unseeded_random_numbers_follow_the_step():
    def losses():
        batches = iter(tf.data.Dataset.from_tensor_slices(fixed_batches()).take(1).repeat())
        still = learner("unseeded", "--learning-rate", 0)
        return [still.train(batches, 1).loss for _ in range(3)]

    first = losses()
    assert len(set(first)) == 3
    assert losses() == first


def test_constraints_hold():
    start = build("constrained").network.get_weights()[1]
    _, kernel, _ = take_steps(learner("constrained"), fixed_batches(steps=1))
    assert start.min() < 0
    assert kernel.min() == 0


def test_a_shared_normalisation_averages_what_it_sees():
    _, _, _, mean, *_ = take_steps(learner("shared_normalisation"), fixed_batches(steps=1))
    np.testing.assert_allclose(mean, 3, atol=1e-5)


def steps_on_two_devices():
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    flags = ("--model", "zoo:synchronised", "--size", 8, "--learning-rate", 0, "--device", "cpu")
    still, devices = learner_for(*flags)
    batches = fixed_batches(steps=3)
    batches.labels[:] = 0
    batches_left = distribute(batches, devices)
    return [still.train(batches_left, 1).loss for _ in range(2)], still.snapshot()


def test_replicas_that_overlap_in_a_model_each_get_it_adapted():
    losses, state = Child(steps_on_two_devices).result()
    np.testing.assert_allclose(state["weight/batch_normalization_1/moving_mean"], 3)
    assert losses[0] != losses[1]


def test_only_kernels_decay():
    flags = ("--optimizer", "sgd", "--learning-rate", 0.1, "--weight-decay")
    with_decay, without = (
        take_steps(learner("attention", *flags, decay), fixed_batches(steps=1)) for decay in (1, 0)
    )
    weights = build("attention").network.weights
    decayed = [not np.array_equal(*pair) for pair in zip(with_decay, without, strict=True)]
    assert decayed == [weight.name == "kernel" for weight in weights]


def test_a_model_that_the_caller_keeps_is_left_as_it_was():
    kept = keras.Sequential([zoo.normalised(5, 8), keras.layers.Dense(3, activation="softmax")])
    kept(IMAGES)
    config, weights = kept.get_config(), kept.get_weights()
    for frozen in (True, False):
        classifier = build("kept", frozen=frozen, builder=models.from_function(lambda: kept))
        updates = classifier.train(weights, IMAGES, (0, 0)).updates
        assert len(updates) == (0 if frozen else 2)
        assert (kept.get_config(), len(kept.trainable_weights)) == (config, 7)
        np.testing.assert_equal(kept.get_weights(), weights)


def test_building_repeats_itself_and_leaves_the_process_as_it_was():
    def draws():
        return [random.random(), np.random.random(), float(keras.random.uniform(()))]

    def drawn(n, size):
        network = zoo.plain(n, size)
        network.layers[-1].bias.assign(draws())
        return network

    def weights():
        return build("drawn", builder=models.from_function(drawn)).network.get_weights()

    def restart():
        keras.utils.set_random_seed(5)
        keras.random.uniform(())

    restart()
    expected = draws()
    restart()
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        first = weights()
        assert keras.config.dtype_policy().name == "mixed_bfloat16"
    finally:
        keras.config.set_dtype_policy("float32")
    assert draws() == expected
    with ThreadPoolExecutor(3) as threads:
        for again in [threads.submit(weights) for _ in range(3)]:
            np.testing.assert_equal(again.result(), first)


def test_names_do_not_depend_on_what_was_built_before():
    assert build("normalised_logits").names == build("normalised_logits").names
    assert build("normalised_logits").names[:4] == [
        "conv2d/kernel",
        "dense/kernel",
        "dense/bias",
        "dense_1/kernel",
    ]
    assert build("own_matrix").names == ["prototypes", "stem/kernel", "stem/bias"]


def test_names_that_the_models_own_code_counts_still_match():
    def counted(n, size):
        network = zoo.plain(4, size)
        network.add(keras.layers.Dense(n, name=f"top{keras.backend.get_uid('top')}"))
        return network

    first, second = (build("counted", builder=models.from_function(counted)) for _ in range(2))
    assert first.names != second.names
    assert second.in_order(dict(zip(first.names, range(5), strict=True))) == list(range(5))
    assert second.in_order(dict(zip(first.names[::-1], range(5), strict=True))) is None
