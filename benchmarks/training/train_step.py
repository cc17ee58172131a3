"""Our training step against Keras's `fit`, with the same network, optimizer and batches.

    .venv/bin/python -m benchmarks.training.train_step

The two take turns in one process. Exits with status 1 if ours is the slower.
"""

import statistics
import sys
import time
from collections.abc import Callable

import numpy as np

import shardline
from shardline._model.startup import load_tensorflow
from shardline._training.optimization import defaults
from shardline._training.plan import Plan, make_plan

# The model, its size, the batch size, and the steps in a turn.
CASES = (("small", 64, 32, 20), ("hf://timm/resnet18.a1_in1k", 128, 32, 3))
TURNS = 7
CLASSES = 5


def race(model: str, size: int, batch_size: int, steps: int) -> float:
    import keras
    import tensorflow as tf

    from shardline._model import models
    from shardline._model.card import Card
    from shardline._training.backends.tensorflow import hardware
    from shardline._training.optimization.objective import Objective
    from shardline._training.optimization.optimizer import Optimizer
    from shardline._training.optimization.step import Step
    from shardline._training.run.learner import Learner

    flags = {"model": model, "size": size, "batch_size": batch_size, "dry_run": True}
    plan = Plan.from_json(make_plan(shardline.train("in", "out", **flags)["request"]))
    card = Card(model, model != "small", size, "center", list("abcde"), False)
    start = defaults.Start(card.pretrained, card.pretrained)
    options = defaults.settle(plan.options, start, 1000 * plan.options.epochs, False)
    step = Step(
        models.build(card, 0),
        Objective(plan.options, False, [1] * CLASSES, CLASSES),
        Optimizer.plan(options, 1000),
        full_batch=batch_size,
        seed=0,
    )
    learner = Learner(step, hardware.detect(plan.runtime))
    network = models.build(card, 0).as_keras_model(size)
    network.compile(
        keras.optimizers.AdamW(1e-4, 0.05, global_clipnorm=1.0 if card.pretrained else None),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (batch_size, size, size, 3), np.uint8)
    labels = random.integers(0, CLASSES, batch_size, np.int32)
    batch = shardline.Batch(images, labels, np.ones(batch_size, bool), np.arange(batch_size))
    batches = iter(tf.data.Dataset.from_tensors(batch).repeat())
    pairs = tf.data.Dataset.from_tensors((images, labels)).repeat(steps)

    def ours() -> None:
        for _ in range(steps):
            learner.train(batches, 1)

    def theirs() -> None:
        """From its first batch to its last, so that starting `fit` is not counted."""
        network.fit(pairs, shuffle=False, verbose=0, callbacks=[clock])

    marks: list[float] = []
    clock = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda *_, **__: marks.append(time.monotonic()),
        on_train_batch_end=lambda *_, **__: marks.append(time.monotonic()),
    )
    ratios = []
    for _ in range(TURNS + 1):  # The first traces.
        our_seconds = seconds(ours)
        theirs()
        ratios.append((marks[-1] - marks[-2 * steps]) / our_seconds)
    ratio = statistics.median(ratios[1:])
    speed = steps * batch_size / our_seconds
    print(f"{model} at {size} px: {speed:.0f} images/s, {ratio:.2f}x the speed of fit", flush=True)
    return ratio


def seconds(work: Callable[[], None]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


if __name__ == "__main__":
    load_tensorflow()
    sys.exit(0 if min([race(*case) for case in CASES]) >= 1 else 1)
