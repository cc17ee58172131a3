"""One training run, from the first weights or a checkpoint to the published results."""

import dataclasses
import functools
import json
import math
import os
import time
from collections.abc import Callable
from typing import Any

from shardline._console import say
from shardline._json import escape, unescape
from shardline.dataset import Dataset
from shardline.training import assembly, calibration, defaults, report
from shardline.training.checkpoints import Checkpoint, Checkpoints, History
from shardline.training.classifier import Classifier
from shardline.training.evaluator import Evaluator
from shardline.training.features.plan import FeaturePlan
from shardline.training.folders import Folder, open_folder
from shardline.training.hardware import Hardware
from shardline.training.inputs import Inputs
from shardline.training.interrupts import Interrupts
from shardline.training.learner import DivergedError
from shardline.training.lock import Lock
from shardline.training.loop import Loop
from shardline.training.metrics import Add, Tally
from shardline.training.monitor import Monitor
from shardline.training.options import Job, Options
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
        self._started = time.monotonic()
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
        order, used = hardware.broadcast(
            [checkpoint.order, checkpoint.used] if checkpoint else [None, None]
        )
        resumes = order is not None
        self._inputs.choose_order(order)
        with hardware.on_this_machine():
            self._model = assembly.build_model(
                job, dataset, hardware, checkpoint.state if checkpoint else None
            )
        self._features = FeaturePlan(job.options, self._model, dataset, hardware, resumes)
        self._job = job = dataclasses.replace(job, options=self._settle(resumes, used))
        self._used = used if resumes else dataclasses.asdict(job.options)
        own = checkpoint.history if checkpoint else History()

        store = unescape(job.runtime.features) or f"{self._output}/features"
        self._features.compute(self._inputs, open_folder(store, self._outage))
        if self._features.fits_head and hardware.is_chief:
            own.head = self._features.fit_head()
            if job.options.keep_head and "validation" in dataset.splits:
                own.best_weights = self._model.classifier.network.get_weights()
        classifier = self._classifier_to_train()
        if checkpoint:
            self._resume(checkpoint)
        self._learner = assembly.make_learner(
            classifier,
            job.options,
            dataset,
            hardware,
            self._inputs,
            checkpoint.state if checkpoint else None,
            first_release=self._used is None,
        )
        # Other workers may not see the checkpoints. They get the chief's state and history.
        shared = ("epochs", "running", "best_epoch", "head")
        chiefs = hardware.broadcast({name: getattr(own, name) for name in shared})
        self._history = dataclasses.replace(own, **chiefs)
        self._started -= own.seconds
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
        if self._features.fits_head and (job.options.head_only or job.options.keep_head):
            monitor.finish_epoch(history.head, calls_back=job.options.head_only)
        validate = None
        if "validation" in self._dataset.splits:
            validate = functools.partial(
                self._evaluate, "validation", cached=self._features.replaces_images
            )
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

        keeps_head = job.options.keep_head and "validation/loss" in history.head
        if history.best_epoch or keeps_head:
            self._learner.set_weights(history.best_weights or self._learner.get_weights())
        epoch = history.best_epoch or (0 if keeps_head else len(history.epochs))
        say(f"Evaluating and exporting {f'epoch {epoch}' if epoch else 'the fitted head'}")
        # Cached features are right as long as the backbone has not changed.
        cached = self._features.replaces_images or (not epoch and not self._hardware.has_peers)
        temperature = self._calibrate(cached)
        tallies = {
            split: self._evaluate(split, lambda: None, temperature, cached)
            for split in self._dataset.splits
        }
        result = {
            "output": escape(job.output),
            "model": job.options.model,
            "weights": self._model.weights_from,
            "hardware": str(self._hardware),
            "classes": [escape(name) for name in self._dataset.classes],
            "exported_epoch": epoch,
            "temperature": temperature,
            **history.speed,
            "metrics": {split: tally.to_json() for split, tally in tallies.items()},
            "head": history.head or None,
            "history": history.epochs or [history.head],
        }
        if is_chief:
            with self._hardware.on_this_machine():
                self._publish(result, tallies)
        self._hardware.barrier()  # A worker that left now would look lost to the chief.
        return result

    def _folder(self, name: str, vertex_variable: str, outage: Outage) -> Folder:
        return open_folder(os.environ.get(vertex_variable) or f"{self._output}/{name}", outage)

    def _settle(self, resumes: bool, used: dict[str, Any] | None) -> Options:
        """The options with nothing left open. A resumed run keeps the values that it began with."""
        options = dataclasses.replace(self._job.options, weights=self._model.weights_from)
        warm = options.weights != "none"
        if used:
            return Options(**used)
        if resumes:
            return defaults.settle_as_first_release(options, warm)
        start = defaults.Start(warm, self._model.card.pretrained, self._features.fits_head)
        steps = options.epochs * self._inputs.steps_per_epoch
        return defaults.settle(options, start, steps, self._dataset.multi_label)

    def _classifier_to_train(self) -> Classifier:
        options, features = self._job.options, self._features
        if features.head and features.replaces_images:
            self._inputs.train_on_features(features.tables["train"])
            return features.head.on_features()
        classifier = self._model.classifier
        if options.train_size and options.epochs:
            with self._hardware.on_this_machine():
                classifier = self._model.at_size(options.train_size)
        return classifier.keeping_statistics() if options.batch_statistics == "keep" else classifier

    def _resume(self, checkpoint: Checkpoint) -> None:
        state = checkpoint.state
        into_epoch = state["step"] % self._inputs.steps_per_epoch
        if checkpoint.order != self._inputs.order and into_epoch:
            say("The hosts or the engine changed the order of the data, so the epoch starts again")
            state["step"] -= into_epoch
            checkpoint.history.running = []
        say(f"Resuming from step {state['step']}")

    def _capture(self) -> Checkpoint:
        history = self._history.copy()
        history.seconds = time.monotonic() - self._started
        return Checkpoint(self._learner.snapshot(), self._inputs.order, history, self._used)

    def _answer(
        self, add: Add, split: str, between_steps: Callable[[], None], cached: bool
    ) -> None:
        if cached and split in self._features.tables:
            self._features.answer(add, split, self._learner.get_weights())
        else:
            self._evaluator.answer(add, self._inputs.evaluation(split), between_steps)

    def _calibrate(self, cached: bool) -> float:
        validation = self._dataset.splits.get("validation")
        if not validation or validation.records < calibration.LEAST_IMAGES:
            return 1.0
        sample = calibration.Sample(len(self._dataset.classes), self._dataset.multi_label)
        self._answer(sample.add, "validation", lambda: None, cached)
        return sample.temperature()

    def _evaluate(
        self,
        split: str,
        between_steps: Callable[[], None],
        temperature: float = 1.0,
        cached: bool = False,
    ) -> Tally:
        tally = Tally(self._dataset.classes, self._dataset.multi_label, temperature)
        self._answer(tally.add, split, between_steps, cached)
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
        weights = self._learner.get_weights()
        assembly.export_model(self._model, weights, result["temperature"], list(folders.values()))
        self._output.write_text("metrics.json", _pretty(result["metrics"]))
        options, seconds = dataclasses.asdict(self._job.options), time.monotonic() - self._started
        page = report.render(result, tallies, self._dataset, options, seconds)
        self._output.write_text("report.html", page)


def _pretty(value: Any) -> str:
    return json.dumps(value, indent=2) + "\n"
