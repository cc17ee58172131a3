"""`shardline train --compile-for`."""

import numpy as np

from shardline._base.arrays import Array
from shardline._base.console import say
from shardline._base.progress import Progress
from shardline._dataset import Dataset
from shardline._engine import Outcome
from shardline._model.sizes import Size, image_shape
from shardline._training.backends.jax import compiling
from shardline._training.evaluation.scoring import Scorer
from shardline._training.optimization import defaults
from shardline._training.plan import Plan
from shardline._training.run import assembly
from shardline._training.run.inputs import Inputs
from shardline._training.run.model import Model
from shardline.loading import Batch


def run(plan: Plan, dataset: Dataset, machine: compiling.Machine) -> Outcome:
    hardware = compiling.describe(machine, plan.runtime)
    say(f"Compiling for {machine['name']}: {hardware}")
    described = Model(plan, dataset, hardware)
    described.announce()
    model = described.built
    inputs = Inputs(dataset, plan, hardware, checks_memory=False)
    warm = model.weights_from != "none"
    start = defaults.Start(warm, model.card.pretrained, model.weights_from == "pretrained")
    steps = plan.options.epochs * inputs.steps_per_epoch
    options = defaults.settle(plan.options, start, steps, dataset.multi_label)

    scorer = Scorer(len(dataset.classes), dataset.multi_label)
    batch = _batch(dataset, options.batch_size, options.size)
    needs = {}
    with Progress("Compiling the evaluation"):
        classifier = model.classifier
        needs["evaluation"] = compiling.evaluation(
            hardware, classifier, scorer, scorer.cells, batch
        )
    if options.epochs:
        step = assembly.make_step(model.to_train(options), options, dataset, inputs)
        size = options.train_size or options.size
        batch = _batch(dataset, options.batch_size * options.accumulate, size)
        with Progress("Compiling the training step"):
            needs["training"] = compiling.training(hardware, step, batch)

    limit = round(machine["memory_gb"] * 1e9)
    fits = all(need.compiles and (need.bytes or 0) <= limit for need in needs.values())
    known = [need.bytes for need in needs.values() if need.bytes]
    most = max(known) if len(known) == len(needs) else None
    result = {
        "accelerator": machine["name"],
        "model": options.model,
        "batch_size": options.batch_size,
        "fits": fits,
        "bytes_per_device": most,
        "device_bytes": limit,
        "steps": {name: need.bytes for name, need in needs.items()},
    }
    amount = "more than the" if most is None else f"{most / 1e9:,.2f} GB of the"
    text = (
        f"{options.model} {'fits' if fits else 'does not fit'} on {machine['name']}: at "
        f"{options.batch_size // hardware.replicas:,} images a device, it needs {amount} "
        f"{limit / 1e9:.3g} GB that each has.\n"
    )
    if not fits:
        text += "Lower --batch-size, and make up for it with --accumulate.\n"
    return Outcome(result, text, status=0 if fits else 1)


def _batch(dataset: Dataset, count: int, size: Size) -> Batch:
    """It takes no memory."""

    def rows(kind: type, *shape: int) -> Array:
        return np.broadcast_to(np.zeros((), kind), (count, *shape))

    labels = rows(np.int32, len(dataset.classes)) if dataset.multi_label else rows(np.int32)
    return Batch(rows(np.uint8, *image_shape(size)), labels, rows(bool), rows(np.int64))
