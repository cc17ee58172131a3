"""Trains a run for the epochs that are left."""

import dataclasses
import time
from collections.abc import Callable

from shardline._base.console import say
from shardline._training.checkpoints import Checkpoint, History
from shardline._training.evaluation.evaluator import Evaluator
from shardline._training.evaluation.metrics import Tally
from shardline._training.reporting.profile import Profile
from shardline._training.run import assembly
from shardline._training.run.evaluation import Evaluation
from shardline._training.run.inputs import Inputs
from shardline._training.run.interrupts import Interrupts
from shardline._training.run.loop import Loop
from shardline._training.run.mirror import MirrorTest
from shardline._training.run.trainer import Trainer
from shardline._training.saver import Saver


def tune(trainer: Trainer, interrupts: Interrupts) -> None:
    """Every host must call it."""
    options, devices, features = trainer.options, trainer.devices, trainer.features
    dataset, inputs, whole = trainer.dataset, trainer.inputs, trainer.model.built.classifier
    if features.replace_images and trainer.model.linear_head:
        inputs.train_on_features(features.tables["train"])
        classifier, unchanging = trainer.model.linear_head.on_features(), features
    else:
        with devices.on_this_machine():
            classifier, unchanging = trainer.model.built.to_train(options), None
    start = trainer.checkpoint or Checkpoint({}, {}, History(), dataclasses.asdict(options))
    _resume(start, inputs)
    step = assembly.make_step(classifier, options, dataset, inputs, not start.used)
    learner = assembly.make_learner(step, devices, start.state or None)
    history = start.history
    history.running = devices.broadcast(history.running)
    evaluation = Evaluation(
        dataset,
        inputs,
        lambda: Evaluator(whole, learner.weights, devices),
        dict(zip(whole.names, learner.weights, strict=True)),
        unchanging,
    )
    history.mirrors |= options.always_flip or options.augment == "imagenet"
    mirror = MirrorTest(whole, learner.weights, dataset, inputs, devices)
    ends_at = trainer.plan.deadline - inputs.allowance.after_training

    def may_mirror(between_steps: Callable[[], None]) -> bool:
        has_learnt = learner.step or options.weights != "none"
        is_wanted = bool(options.flip and options.augment != "none" and has_learnt)
        return is_wanted and mirror.passes(ends_at - time.time(), between_steps)

    def validate(between_steps: Callable[[], None]) -> Tally:
        return trainer.require_finite(evaluation.score("validation", between_steps), learner.step)

    def capture() -> Checkpoint:
        so_far = dataclasses.replace(history.copy(), seconds=trainer.seconds)
        return Checkpoint(learner.snapshot(), inputs.order, so_far, start.used)

    runtime, checkpoints = trainer.plan.runtime, trainer.checkpoints if devices.is_chief else None
    saver = Saver(checkpoints, capture, runtime.checkpoint_every, trainer.lock.confirm)
    monitor = trainer.monitor(evaluation)
    Loop(
        options,
        devices,
        inputs,
        learner,
        history,
        monitor,
        validate if inputs.can_validate else None,
        saver,
        interrupts,
        lock=trainer.lock,
        profile=Profile(devices, monitor.logs if runtime.profile else None),
        may_mirror=may_mirror,
        ends_at=ends_at,
    ).run()
    trainer.checkpoint = trainer.shared(saver.written)


def _resume(checkpoint: Checkpoint, inputs: Inputs) -> None:
    state = checkpoint.state
    if not state.get("step"):
        return
    into_epoch = state["step"] % inputs.steps_per_epoch
    if checkpoint.order != inputs.order and into_epoch:
        say("The hosts or the engine changed the order of the data, so the epoch starts again")
        state["step"] -= into_epoch
        checkpoint.history.running = []
    say(f"Resuming from step {state['step']}")
