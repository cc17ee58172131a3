"""Shows how training goes: on stderr, and in TensorBoard's files."""

import contextlib
import fnmatch
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from shardline._base.console import Ticker, duration, say
from shardline.errors import ShardlineError
from shardline.training.options import Callback
from shardline.training.run.learner import Sums
from shardline.training.storage.folders import Folder

_EVENT_FILE = "events.out.tfevents.{}.shardline"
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
    ) -> None:
        """Without `logs`, as on workers other than the chief, nothing is written.

        `evaluation_left` gives the images still to be scored while an epoch is under way.
        """
        self._evaluation_left = evaluation_left
        self._evaluation_speed = 0.0  # Images a second.
        self._logs = logs
        self._callbacks = callbacks
        self._logs_fail = False
        self._epochs = epochs
        self._steps_per_epoch = steps_per_epoch
        self._ticker = Ticker()
        self._events: list[bytes] = []
        self._advised = False
        # The whole run, but for its first call, which traces and compiles.
        self._warm = False
        self._seconds = self._waited = self._images = self._steps = 0.0

    def stepped(self, step: int, steps: int, seconds: float, call: Sums, epoch: Sums) -> None:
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

    def evaluating(self, split: str, total: int, progress: Iterable[int]) -> Iterator[int]:
        """Passes on how many of `total` images are done, and shows that when it takes a while."""
        warm = None
        for done in progress:
            now = time.monotonic()
            warm = warm or (done, now)  # The first batches may have compiled.
            if done > warm[0]:
                speed = self._evaluation_speed = (done - warm[0]) / (now - warm[1])
                if done < total and now - warm[1] > _TIMED_SECONDS and self._ticker.due():
                    left = duration((total - done) / speed)
                    line = (
                        f"Scoring {split}, {done / total:.0%}: {speed:,.0f} images/s; {left} left"
                    )
                    say(line, passing=True)
            yield done

    def finish_epoch(self, row: dict[str, float], calls_back: bool = True) -> None:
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
        self._record(int(row["epoch"]) * self._steps_per_epoch, scalars | self.speed())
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
        """Each flush is a new file, since an object in a bucket cannot grow."""
        if not self._logs:
            self._events.clear()
        elif self._events:
            name = _EVENT_FILE.format(f"{time.time():.6f}")
            with self._tolerating_failure(), self._logs.create(name) as path:
                _write_records(path, [_event(file_version="brain.Event:2"), *self._events])
            if not self._logs_fail:
                self._events.clear()

    def discard_logs(self) -> None:
        if self._logs:
            with self._tolerating_failure():
                for name in fnmatch.filter(self._logs.names(), _EVENT_FILE.format("*")):
                    self._logs.delete(name)

    @contextlib.contextmanager
    def _tolerating_failure(self) -> Iterator[None]:
        """Logs never end a run. What was not written goes with the next flush."""
        warned, self._logs_fail = self._logs_fail, False
        try:
            yield
        except ShardlineError as error:
            self._logs_fail = True
            if not warned:
                say(f"warning: training goes on, but TensorBoard's logs are behind: {error}")

    def _show_progress(self, step: int, epoch: Sums) -> None:
        done, within = divmod(step - 1, self._steps_per_epoch)
        left = (self._epochs * self._steps_per_epoch - step) * self._seconds / self._steps
        speed = self._evaluation_speed or _TRAINING_PASSES * self._images / self._seconds
        left += self._evaluation_left(done + 1) / speed
        loss = epoch.loss / epoch.images
        say(
            f"Epoch {done + 1}/{self._epochs}, {(within + 1) / self._steps_per_epoch:.0%}: loss "
            f"{loss:.3f}; {self._speed_text()}; {duration(left)} left",
            passing=True,
        )
        self._record(step, {"train/running_loss": loss})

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

    def _record(self, step: int, scalars: dict[str, float]) -> None:
        values = [{"tag": tag, "simple_value": value} for tag, value in scalars.items()]
        self._events.append(_event(step=step, summary={"value": values}))


def _event(**fields: Any) -> bytes:
    return bytes(Event(wall_time=time.time(), **fields).SerializeToString())


def _write_records(path: Path, records: list[bytes]) -> None:
    with path.open("wb") as file:
        writer = RecordWriter(file)
        for record in records:
            writer.write(record)
