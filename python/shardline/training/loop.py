"""The training loop: one for a CPU, GPUs, many workers and TPUs."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from shardline.training.checkpoints import History
from shardline.training.console import say
from shardline.training.hardware import Hardware
from shardline.training.inputs import Inputs
from shardline.training.interrupts import STOPPED, Interrupts
from shardline.training.learner import Learner, Sums
from shardline.training.metrics import Tally
from shardline.training.monitor import Monitor
from shardline.training.options import Job
from shardline.training.saver import Saver

_SAVED = "Stopped and saved at step {}. The same command resumes"


@dataclass
class Loop:
    job: Job
    hardware: Hardware
    inputs: Inputs
    learner: Learner
    history: History
    monitor: Monitor
    validate: Callable[[Callable[[], None]], Tally] | None  # Calls its argument between steps.
    saver: Saver
    interrupts: Interrupts

    _terminated: bool = False

    def run(self) -> None:
        """Trains to the end, or saves and exits with 128 + the signal that asked it to stop."""
        batches = self.inputs.training(self.learner.step)
        self.interrupts.last_words = self._abandon_step
        with self._catching_sigterm():
            for epoch in range(len(self.history.epochs) + 1, self.job.options.epochs + 1):
                if self.hardware.anyone(self._out_of_patience()):
                    say(f"Stopping early: no epoch has beaten epoch {self.history.best_epoch}")
                    break
                self._train_until(epoch * self.inputs.steps_per_epoch, batches)
                self._finish_epoch(epoch)
            self._checkpoint()
            self._stop_if_asked()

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
            if speed := self.monitor.speed():
                self.history.speed = speed | {"hardware": str(self.hardware)}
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
        self._stop_if_asked()
        if self.saver.due:
            self._checkpoint()
        else:
            self.saver.refresh_copy()

    def _checkpoint(self) -> None:
        self.saver.save()
        self.monitor.flush()

    def _stop_if_asked(self) -> None:
        if self.hardware.anyone(self._terminated or self.interrupts.pressed):
            self.interrupts.take_over()
            self._checkpoint()
            say(_SAVED.format(self.learner.step))
            raise SystemExit(128 + (signal.SIGINT if self.interrupts.pressed else signal.SIGTERM))

    def _abandon_step(self) -> None:
        self.saver.save_copy()
        step = self.saver.saved_step
        say(STOPPED if step is None else _SAVED.format(step))

    @contextlib.contextmanager
    def _catching_sigterm(self) -> Iterator[None]:
        def note(*_: object) -> None:
            self._terminated = True

        before = signal.signal(signal.SIGTERM, note)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def _merit(row: dict[str, float]) -> tuple[float, float]:
    return row["validation/accuracy"], -row["validation/loss"]
