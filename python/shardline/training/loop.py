"""The training loop: one for a CPU, GPUs, many workers and TPUs."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from shardline.training.checkpoints import History
from shardline.training.console import say
from shardline.training.hardware import Hardware
from shardline.training.inputs import Inputs
from shardline.training.learner import Learner, Sums
from shardline.training.metrics import Tally
from shardline.training.monitor import Monitor
from shardline.training.options import Job


@dataclass
class Loop:
    job: Job
    hardware: Hardware
    inputs: Inputs
    learner: Learner
    history: History
    monitor: Monitor
    validate: Callable[[Callable[[], None]], Tally] | None  # Calls its argument between steps.
    save: Callable[[], None]

    _signal: int = 0
    _saved_at: float = 0

    def run(self) -> None:
        """Trains to the end, or saves and exits with 128 + the signal that asked it to stop."""
        batches = self.inputs.training(self.learner.step)
        self._saved_at = time.monotonic()
        with self._catching_signals():
            for epoch in range(len(self.history.epochs) + 1, self.job.options.epochs + 1):
                if self.hardware.anyone(self._out_of_patience()):
                    say(f"Stopping early: no epoch has beaten epoch {self.history.best_epoch}")
                    break
                self._train_until(epoch * self.inputs.steps_per_epoch, batches)
                self._finish_epoch(epoch)
            self._between_steps()
            self._checkpoint()

    def _train_until(self, end: int, batches: Any) -> None:
        step = self.learner.step
        while step < end:
            steps = min(self.hardware.steps_per_call, end - step)
            started = time.monotonic()
            call = self.learner.train(batches, steps)
            step += steps
            sums = Sums(*self.history.running).plus(call)
            self.history.running = list(sums)
            self.monitor.stepped(step, steps, time.monotonic() - started, call, sums)
            self._between_steps()

    def _finish_epoch(self, epoch: int) -> None:
        history = self.history
        sums = Sums(*history.running)
        row = {
            "epoch": epoch,
            "learning_rate": self.learner.rate,
            "train/loss": sums.loss / sums.images,
            "train/accuracy": sums.correct / sums.images,
        }
        if self.validate:
            means = self.validate(self._between_steps).means()
            row |= {f"validation/{name}": value for name, value in means.items()}
            if not history.best_epoch or _merit(row) > _merit(
                history.epochs[history.best_epoch - 1]
            ):
                history.best_epoch = epoch
                history.best_weights = self.learner.get_weights()
        history.epochs.append(row)
        history.running = []
        self.monitor.finish_epoch(row)

    def _out_of_patience(self) -> bool:
        return 0 < self.job.options.patience <= len(self.history.epochs) - self.history.best_epoch

    def _between_steps(self) -> None:
        if self.hardware.anyone(bool(self._signal)):
            self._checkpoint()
            say(f"Stopped and saved at step {self.learner.step}. The same command resumes")
            raise SystemExit(128 + (self._signal or signal.SIGTERM))
        if time.monotonic() - self._saved_at >= self.job.runtime.checkpoint_every:
            self._checkpoint()

    def _checkpoint(self) -> None:
        if self.hardware.is_chief:
            self.save()
            self.monitor.flush()
        self._saved_at = time.monotonic()

    @contextlib.contextmanager
    def _catching_signals(self) -> Iterator[None]:
        def note(number: int, frame: FrameType | None) -> None:
            self._signal = number
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C does not wait.

        before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)


def _merit(row: dict[str, float]) -> tuple[float, float]:
    return row["validation/accuracy"], -row["validation/loss"]
