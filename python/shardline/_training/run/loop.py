"""The training loop: one for a CPU, GPUs, many workers and TPUs."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Iterator

from shardline._base.console import say
from shardline._base.errors import ShardlineError
from shardline._base.progress import Progress
from shardline._training.checkpoints import Checkpoint, History, Row
from shardline._training.evaluation.evaluator import Evaluator
from shardline._training.reporting.profile import Profile
from shardline._training.run import assembly
from shardline._training.run.evaluation import Evaluation
from shardline._training.run.failures import DivergedError
from shardline._training.run.inputs import Inputs
from shardline._training.run.interrupts import STOPPED, Interrupts, StoppedError
from shardline._training.run.learner import Learner, Sums
from shardline._training.run.mirror import MirrorTest
from shardline._training.run.trainer import Trainer
from shardline._training.saver import Saver
from shardline.loading import Batch

_SAVED = "Stopped and saved at step {}. The same command resumes"


class Loop:
    """Trains a run for the epochs that are left. Every host has one."""

    def __init__(self, trainer: Trainer, interrupts: Interrupts) -> None:
        self.trainer, self.interrupts = trainer, interrupts
        self.options = options = trainer.options
        self.hardware = devices = trainer.devices
        self.inputs = inputs = trainer.inputs
        model, features, runtime = trainer.model, trainer.features, trainer.plan.runtime
        whole = model.built.classifier
        if features.replace_images and model.linear_head:
            inputs.train_on_features(features.tables["train"])
            classifier, unchanging = model.linear_head.on_features(), features
        else:
            with devices.on_this_machine():
                classifier, unchanging = model.built.to_train(options), None
        start = trainer.checkpoint or Checkpoint({}, {}, History(), dataclasses.asdict(options))
        _resume(start, inputs)
        step = assembly.make_step(classifier, options, trainer.dataset, inputs, not start.used)
        self.learner = learner = Learner(step, devices, start.state or None)
        self.history = history = start.history
        history.running = devices.broadcast(history.running)
        history.mirrors |= options.always_flip or options.augment == "imagenet"
        self.evaluation = Evaluation(
            trainer.dataset,
            inputs,
            lambda: Evaluator(whole, learner.weights, devices),
            # On JAX, each step replaces these arrays.
            lambda: dict(zip(whole.names, learner.weights, strict=True)),
            unchanging,
        )

        def capture() -> Checkpoint:
            so_far = dataclasses.replace(history.copy(), seconds=trainer.seconds)
            return Checkpoint(learner.snapshot(), inputs.order, so_far, start.used)

        checkpoints = trainer.checkpoints if devices.is_chief else None
        self.saver = Saver(checkpoints, capture, runtime.checkpoint_every, trainer.lock.confirm)
        self.monitor = trainer.monitor(self.evaluation)
        self.profile = Profile(devices, self.monitor.logs if runtime.profile else None)
        self.mirror = MirrorTest(trainer, learner.weights)
        self.ends_at = trainer.plan.deadline - inputs.allowance.after_training
        self._is_compiled = False

    def run(self) -> None:
        """Trains to the end. Whatever ends it sooner, the last good state is saved first."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.interrupts.deferred(on_abort=self._abort))
            stack.callback(self.profile.finish)
            if self.hardware.has_peers:
                stack.enter_context(self.saver.saving_when_stalled())
            try:
                self._train_epochs()
            except StoppedError:
                raise
            except BaseException as error:
                self._rescue(error)
                raise
        self.trainer.checkpoint = self.trainer.shared(self.saver.written)

    def _train_epochs(self) -> None:
        history, batches = self.history, None
        for epoch in range(len(history.epochs) + 1, self.options.epochs + 1):
            if self.hardware.all_reduce_any(self._out_of_patience()):
                say(f"Stopping early: no epoch has beaten epoch {self.history.best_epoch}")
                break
            # At the start, and then after 1, 2, 4 and so on epochs.
            done = epoch - 1
            is_due = (
                done.bit_count() <= 1 and self.learner.step == done * self.inputs.steps_per_epoch
            )
            if not history.mirrors and is_due and self._may_mirror():
                history.mirrors, batches = True, None
            if batches is None:
                batches = self.inputs.training(self.learner.step, history.mirrors)
            is_cut = not self._train_until(epoch * self.inputs.steps_per_epoch, batches)
            self._finish_epoch(epoch, is_cut)
            if is_cut:
                say(f"Stopping at step {self.learner.step:,}, to keep --time-limit")
                break
        self._checkpoint()
        self._stop_if_asked()

    def _may_mirror(self) -> bool:
        """By the weights as they are."""
        options = self.options
        has_learnt = self.learner.step or options.weights != "none"
        is_wanted = bool(options.flip and options.augment != "none" and has_learnt)
        return is_wanted and self.mirror.passes(self.ends_at - time.time(), self._between_steps)

    def _train_until(self, end: int, batches: Iterator[Batch]) -> bool:
        """Whether there was time."""
        step = self.learner.step
        while step < end:
            steps = min(self.hardware.steps_per_call, end - step)
            started = time.monotonic()
            call = self._train(batches, steps)
            step += steps
            sums = Sums(*self.history.running).plus(call)
            self.history.running = list(sums)
            self.monitor.stepped(step, steps, time.monotonic() - started, call, sums)
            if speed := self.monitor.speed():
                self.history.speed = {
                    "images_per_second": speed["images_per_second"],
                    "input_wait": speed["input_wait"],
                    "hardware": str(self.hardware),
                }
            self.profile.stepped(steps)
            self._between_steps()
            if self.ends_at < math.inf and self.hardware.all_reduce_any(time.time() > self.ends_at):
                return False
        return True

    def _train(self, batches: Iterator[Batch], steps: int) -> Sums:
        if self._is_compiled:
            return self.learner.train(batches, steps)
        self._is_compiled = True
        with Progress("Compiling and taking the first step"):
            return self.learner.train(batches, steps)

    def _finish_epoch(self, epoch: int, is_cut: bool) -> None:
        history = self.history
        sums = Sums(*history.running)
        row = {
            "epoch": epoch,
            "learning_rate": self.learner.rate,
            "train/loss": sums.loss / sums.images,
            "train/accuracy": sums.correct / sums.images,
        }
        if self.inputs.can_validate and (is_cut or self._validates(epoch)):
            tally = self.evaluation.score("validation", self._between_steps)
            means = self.trainer.require_finite(tally, self.learner.step).means()
            row |= {f"validation/{name}": value for name, value in means.items()}
            best = history.head if self.options.keep_head else None
            if history.best_epoch:
                best = history.epochs[history.best_epoch - 1]
            if not best or self._score(row) > self._score(best):
                history.best_epoch = epoch
                history.best_weights = self.learner.get_weights()
        history.epochs.append(row)
        history.running, history.is_cut = [], is_cut
        self.monitor.finish_epoch(row)

    def _score(self, row: Row) -> tuple[float, float]:
        measure = self.options.select_by or "accuracy"
        loss = row["validation/loss"]
        return -loss if measure == "loss" else row[f"validation/{measure}"], -loss

    def _out_of_patience(self) -> bool:
        patience, epoch = self.options.patience, len(self.history.epochs)
        return self._validates(epoch) and 0 < patience <= epoch - self.history.best_epoch

    def _validates(self, epoch: int) -> bool:
        return epoch % self.options.validate_every == 0 or epoch == self.options.epochs

    def _between_steps(self) -> None:
        self.trainer.lock.raise_if_lost()
        self._stop_if_asked()
        due = self.saver.due
        self.saver.advance()
        if due:
            self.monitor.flush()

    def _checkpoint(self) -> None:
        self.saver.save()
        self.monitor.flush()

    def _stop_if_asked(self) -> None:
        if self.hardware.all_reduce_any(bool(self.interrupts.requested)):
            self.interrupts.take_over()
            self._checkpoint()
            self.hardware.last_barrier()  # Once a worker has left, the chief may be killed.
            raise StoppedError(self.interrupts.requested, _SAVED.format(self.learner.step))

    def _rescue(self, failure: BaseException) -> None:
        before = self.saver.saved_step
        try:
            if isinstance(failure, DivergedError) or not self.learner.is_between_steps:
                self.saver.save_copy()
            else:
                self.saver.save()
        except ShardlineError as error:
            if str(error) != str(failure):
                say(f"warning: the last state is not saved: {error}")
            return
        self.monitor.flush()
        if self.saver.saved_step != before:
            say(f"Saved the last good state, at step {self.saver.saved_step}")

    def _abort(self) -> None:
        """Another thread calls this, while the main one is stuck in a step."""
        self.saver.save_copy()
        step = self.saver.saved_step
        say(STOPPED if step is None else _SAVED.format(step))
        self.hardware.leave_cluster()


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
