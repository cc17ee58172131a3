"""Shows how training goes: on stderr, and in TensorBoard's files."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from shardline._base.console import Ticker, duration, say
from shardline._base.types import Callback
from shardline._storage.folders import Folder
from shardline._training.checkpoints import Row
from shardline._training.reporting.events import EventLog

if TYPE_CHECKING:
    from shardline._training.run.learner import Sums

_STARVED = 0.25  # The share of time spent waiting that earns advice.
_ADVICE_AFTER_SECONDS = 10
_TRAINING_PASSES = 3  # A step costs about three forward passes.
_TIMED_SECONDS = 0.5  # Enough to say how long is left.


class Monitor:
    def __init__(
        self,
        logs: Folder | None,
        epochs: int,
        steps_per_epoch: int,
        callbacks: Sequence[Callback] = (),
        evaluation_left: Callable[[int], int] = lambda epoch: 0,
        evaluation_speed: Callable[[], float] = lambda: 0,
    ) -> None:
        """Without `logs`, as on workers other than the chief, nothing is written.

        `evaluation_left` gives the images still to be scored while an epoch is under way, and
        `evaluation_speed` how many are scored a second, or 0 until that is known.
        """
        self._evaluation_left = evaluation_left
        self._evaluation_speed = evaluation_speed
        self.logs = logs
        self._callbacks = callbacks
        self._epochs = epochs
        self._steps_per_epoch = steps_per_epoch
        self._ticker = Ticker()
        self._events = EventLog(logs)
        self._advised = False
        # The whole run, but for its first call, which traces and compiles.
        self._warm = False
        self._seconds = self._waited = self._images = self._steps = 0.0

    def stepped(self, step: int, steps: int, seconds: float, call: "Sums", epoch: "Sums") -> None:
        """`steps` steps have just ended at `step`. `epoch` sums the epoch so far."""
        if self._warm:
            self._seconds += seconds
            self._waited += call.waited
            self._images += call.images
            self._steps += steps
        self._warm = True
        if self._seconds > _TIMED_SECONDS and self._ticker.due():
            self._show_progress(step, epoch)
            self._advise()

    def finish_epoch(self, row: Row, calls_back: bool = True) -> None:
        line = f"Epoch {row['epoch']}/{self._epochs}" if row["epoch"] else "Fitted head"
        line += f": loss {row['train/loss']:.4f}"
        line += f", accuracy {row['train/accuracy']:.3f}"
        if "validation/loss" in row:
            line += f"; validation loss {row['validation/loss']:.4f}"
            line += f", accuracy {row['validation/accuracy']:.3f}"
        if "validation/map" in row:
            line += f", mAP {row['validation/map']:.3f}"
        say(f"{line}; {self._speed_text()}" if self._seconds else line)
        self._advise()
        scalars = {tag: value for tag, value in row.items() if tag != "epoch"}
        self._events.add(int(row["epoch"]) * self._steps_per_epoch, scalars | self.speed())
        self.flush()
        for callback in self._callbacks if calls_back else ():
            callback(row | self.speed())

    def speed(self) -> dict[str, float]:
        if not self._seconds:
            return {}
        return {
            "images_per_second": self._images / self._seconds,
            "input_wait": self._waited / self._seconds,
        }

    def flush(self) -> None:
        self._events.flush()

    def discard_logs(self) -> None:
        self._events.discard()

    def _show_progress(self, step: int, epoch: "Sums") -> None:
        done, within = divmod(step - 1, self._steps_per_epoch)
        left = (self._epochs * self._steps_per_epoch - step) * self._seconds / self._steps
        speed = self._evaluation_speed() or _TRAINING_PASSES * self._images / self._seconds
        left += self._evaluation_left(done + 1) / speed
        loss = epoch.loss / epoch.images
        say(
            f"Epoch {done + 1}/{self._epochs}, {(within + 1) / self._steps_per_epoch:.0%}: loss "
            f"{loss:.3f}; {self._speed_text()}; {duration(left)} left",
            passing=True,
        )
        self._events.add(step, {"train/running_loss": loss})

    def _speed_text(self) -> str:
        return "{images_per_second:,.0f} images/s, {input_wait:.0%} input wait".format(
            **self.speed()
        )

    def _advise(self) -> None:
        starved = self._seconds > _ADVICE_AFTER_SECONDS and self._waited > _STARVED * self._seconds
        if starved and not self._advised:
            self._advised = True
            say(
                f"warning: {self._waited / self._seconds:.0%} of the time goes to waiting for "
                "input. Pack with --resize a little above --size, keep the dataset on a local "
                "disk or in this region, or use a machine with more cores"
            )
