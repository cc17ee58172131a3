"""Drives the training step directly, on batches that a test supplies."""

from collections import namedtuple

import numpy as np
import tensorflow as tf

from shardline._model import models
from shardline._model.card import Card
from shardline._training.backends.tensorflow import hardware
from shardline._training.optimization.objective import Objective
from shardline._training.optimization.step import Step
from shardline._training.plan import Plan
from shardline._training.run.learner import Learner
from trainer import optimizer_for, planned

Batch = namedtuple("Batch", "images labels mask ids")
BATCH_SIZE = 8


def fixed_batches(steps=5):
    """Stacked global batches. The last is so short that a second replica gets only padding."""
    random = np.random.default_rng(0)
    ids = np.arange(steps * BATCH_SIZE).reshape(steps, BATCH_SIZE)
    images = random.integers(0, 256, (*ids.shape, 8, 8, 3), np.uint8)
    return Batch(images, random.integers(0, 3, ids.shape, np.int32), ids < ids.size - 5, ids)


def learner_for(*flags):
    """A learner, and the hardware that it is on."""
    job = Plan.from_json(planned("train", "in", "out", "--batch-size", BATCH_SIZE, *flags))
    options = job.options
    devices = hardware.detect(job.runtime)
    card = Card(options.model, False, options.size, "center", list("abc"), False)
    step = Step(
        models.build(card, options.seed, devices.precision),
        Objective(options, False, [10, 20, 5], 35),
        optimizer_for(options, 1),
        full_batch=BATCH_SIZE,
        seed=options.seed,
    )
    return Learner(step, devices), devices


def distribute(batches, devices):
    """An iterator that gives each replica its part of each global batch."""

    def for_host(context):
        parts = tf.data.Dataset.from_tensor_slices(batches).rebatch(
            BATCH_SIZE // devices.replicas, drop_remainder=True
        )
        return parts.shard(context.num_input_pipelines, context.input_pipeline_id)

    return iter(devices.strategy.distribute_datasets_from_function(for_host))


def take_steps(learner, batches):
    """On one device. Returns the weights."""
    batches_left = iter(tf.data.Dataset.from_tensor_slices(batches))
    for _ in batches.mask:
        learner.train(batches_left, 1)
    return learner.get_weights()
