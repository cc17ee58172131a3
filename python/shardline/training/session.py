"""One training run, from the first weights or a checkpoint to the published results."""

import dataclasses
import functools
import json
import math
import os
from collections.abc import Callable
from typing import Any

from shardline._console import say
from shardline._json import escape
from shardline.dataset import Dataset
from shardline.training import assembly, report
from shardline.training.checkpoints import Checkpoint, Checkpoints, History
from shardline.training.evaluator import Evaluator
from shardline.training.folders import Folder, open_folder
from shardline.training.hardware import Hardware
from shardline.training.inputs import Inputs
from shardline.training.interrupts import Interrupts
from shardline.training.learner import DivergedError
from shardline.training.lock import Lock
from shardline.training.loop import Loop
from shardline.training.metrics import Tally
from shardline.training.monitor import Monitor
from shardline.training.options import Job
from shardline.training.outage import Outage
from shardline.training.saver import Saver


class Session:
    """Every worker runs one. Only the chief's writes anything."""

    def __init__(
        self,
        job: Job,
        dataset: Dataset,
        hardware: Hardware,
        outage: Outage | None = None,
        lock: Lock | None = None,
    ) -> None:
        self._job = job
        self._dataset = dataset
        self._hardware = hardware
        self._inputs = Inputs(dataset, job, hardware)
        self._outage = outage or Outage(job.runtime.outage)
        self._lock = lock or Lock()
        self._output = open_folder(job.output, self._outage)
        self._checkpoints = Checkpoints(
            self._folder("checkpoints", "AIP_CHECKPOINT_DIR", self._outage),
            dataset.fingerprint,
            dataclasses.asdict(job.options),
        )
        say(f"Training on {hardware}")

        checkpoint = None if job.runtime.restart else self._checkpoints.latest()
        self._inputs.choose_order(hardware.broadcast(checkpoint.order if checkpoint else None))
        with hardware.on_this_machine():
            self._model = assembly.build_model(
                job, dataset, hardware, checkpoint.state if checkpoint else None
            )
        saved = self._resume(checkpoint) if checkpoint else None
        self._learner = assembly.make_learner(
            self._model, job, dataset, hardware, self._inputs.steps_per_epoch, saved, self._inputs.records("train")
        )
        # Other workers may not see the checkpoints. They get the chief's state and history.
        own = checkpoint.history if checkpoint else History()
        epochs, running, best_epoch = hardware.broadcast([own.epochs, own.running, own.best_epoch])
        self._history = History(epochs, running, best_epoch, own.best_weights, own.speed)
        self._evaluator = Evaluator(self._model.classifier, self._learner.weights, hardware)

    def run(self, interrupts: Interrupts) -> dict[str, Any]:
        """Returns what `train --json` prints."""
        job, history, is_chief = self._job, self._history, self._hardware.is_chief
        if is_chief:
            self._lock.confirm()
            self._output.write_text("options.json", _pretty(dataclasses.asdict(job.options)))
            if job.runtime.restart:
                self._checkpoints.discard()
        logs = self._folder("logs", "AIP_TENSORBOARD_LOG_DIR", Outage(0)) if is_chief else None
        monitor = Monitor(
            logs,
            job.options.epochs,
            self._inputs.steps_per_epoch,
            job.callbacks if is_chief else (),
        )
        if job.runtime.restart:
            monitor.discard_logs()
        validate = None
        if "validation" in self._dataset.splits:
            validate = functools.partial(self._evaluate, "validation")
        checkpoints = self._checkpoints if is_chief else None
        Loop(
            job,
            self._hardware,
            self._inputs,
            self._learner,
            history,
            monitor,
            validate,
            Saver(checkpoints, self._capture, job.runtime.checkpoint_every, self._lock.confirm),
            interrupts,
            self._lock,
        ).run()

        if history.best_epoch:
            self._learner.set_weights(history.best_weights or self._learner.get_weights())
        exported_epoch = history.best_epoch or len(history.epochs)
        say(f"Evaluating and exporting epoch {exported_epoch}")
        tallies = {split: self._evaluate(split, lambda: None) for split in self._dataset.splits}
        result = {
            "output": escape(job.output),
            "model": job.options.model,
            "weights": self._model.weights_from,
            "hardware": str(self._hardware),
            "classes": [escape(name) for name in self._dataset.classes],
            "exported_epoch": exported_epoch,
            **history.speed,
            "metrics": {split: tally.to_json() for split, tally in tallies.items()},
            "history": history.epochs,
        }
        if is_chief:
            with self._hardware.on_this_machine():
                self._publish(result, tallies)
        self._hardware.barrier()  # A worker that left now would look lost to the chief.
        return result

    def _folder(self, name: str, vertex_variable: str, outage: Outage) -> Folder:
        return open_folder(os.environ.get(vertex_variable) or f"{self._output}/{name}", outage)

    def _resume(self, checkpoint: Checkpoint) -> dict[str, Any]:
        state = checkpoint.state
        into_epoch = state["step"] % self._inputs.steps_per_epoch
        if checkpoint.order != self._inputs.order and into_epoch:
            say("The hosts or the engine changed the order of the data, so the epoch starts again")
            state["step"] -= into_epoch
            checkpoint.history.running = []
        say(f"Resuming from step {state['step']}")
        return state

    def _capture(self) -> Checkpoint:
        return Checkpoint(self._learner.snapshot(), self._inputs.order, self._history.copy())

    def _evaluate(self, split: str, between_steps: Callable[[], None]) -> Tally:
        tally = Tally(self._dataset.classes, self._dataset.multi_label)
        self._evaluator.fill(tally, self._inputs.evaluation(split), between_steps)
        tally.check_count(split, self._inputs.records(split))
        if not math.isfinite(tally.means()["loss"]):
            raise DivergedError(self._learner.step, self._hardware.precision)
        return tally

    def _publish(self, result: dict[str, Any], tallies: dict[str, Tally]) -> None:
        self._lock.confirm()
        folders = {
            str(f): f
            for f in (self._output / "model", self._folder("model", "AIP_MODEL_DIR", self._outage))
        }
        assembly.export_model(
            self._model, self._job, self._hardware, self._learner, list(folders.values())
        )
        self._output.write_text("metrics.json", _pretty(result["metrics"]))
        self._output.write_text("report.html", report.render(result, tallies, self._dataset))


def _pretty(value: Any) -> str:
    return json.dumps(value, indent=2) + "\n"
