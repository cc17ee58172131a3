"""The training loop: one for a CPU, GPUs, many workers and TPUs."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from shardline._base.console import say
from shardline._base.errors import ShardlineError
from shardline._base.progress import Progress
from shardline._storage.lock import Lock
from shardline._training.backends.base import Devices
from shardline._training.checkpoints import History, Row
from shardline._training.evaluation.metrics import Tally
from shardline._training.plan import Options, validates
from shardline._training.reporting.profile import Profile
from shardline._training.run.failures import DivergedError
from shardline._training.run.inputs import Inputs
from shardline._training.run.interrupts import STOPPED, Interrupts, StoppedError
from shardline._training.run.learner import Learner, Sums
from shardline._training.run.monitor import Monitor
from shardline._training.saver import Saver
from shardline.loading import Batch

_SAVED = "Stopped and saved at step {}. The same command resumes"


@dataclass
class Loop:
    options: Options
    hardware: Devices
    inputs: Inputs
    learner: Learner
    history: History
    monitor: Monitor
    validate: Callable[[Callable[[], None]], Tally] | None  # Calls its argument between steps.
    saver: Saver
    interrupts: Interrupts
    lock: Lock = field(default_factory=Lock)
    profile: Profile = field(default_factory=Profile)
    may_mirror: Callable[[Callable[[], None]], bool] = lambda _: True  # By the weights as they are.
    ends_at: float = math.inf  # As `time.time` counts.
    _is_compiled: bool = field(default=False, init=False)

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
            if not history.mirrors and is_due and self.may_mirror(self._between_steps):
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
        if self.validate and (is_cut or validates(self.options, epoch)):
            means = self.validate(self._between_steps).means()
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
        options, epoch = self.options, len(self.history.epochs)
        return validates(options, epoch) and 0 < options.patience <= epoch - self.history.best_epoch

    def _between_steps(self) -> None:
        self.lock.raise_if_lost()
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
