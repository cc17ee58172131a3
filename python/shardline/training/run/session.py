"""One training run, from the first weights or a checkpoint to the published results."""

import dataclasses
import functools
import importlib
import json
import math
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from shardline._base.console import say
from shardline._base.escapes import escape, unescape
from shardline.dataset import Dataset
from shardline.errors import ShardlineError
from shardline.training.arrays import Array
from shardline.training.audit import summary
from shardline.training.backends.base import Devices
from shardline.training.checkpoints import Checkpoint, Checkpoints, History
from shardline.training.evaluation import calibration
from shardline.training.evaluation.evaluator import Evaluator
from shardline.training.evaluation.metrics import Tally
from shardline.training.features.plan import FeaturePlan
from shardline.training.model.classifier import Classifier
from shardline.training.optimization import defaults
from shardline.training.options import Job, Options
from shardline.training.run import assembly
from shardline.training.run.inputs import Inputs
from shardline.training.run.interrupts import Interrupts
from shardline.training.run.learner import DivergedError
from shardline.training.run.loop import Loop
from shardline.training.run.monitor import Monitor
from shardline.training.run.profile import Profile
from shardline.training.saver import Saver
from shardline.training.startup import in_tensorflow
from shardline.training.storage.folders import Folder, open_folder
from shardline.training.storage.lock import Lock
from shardline.training.storage.outage import Outage


class Session:
    """Every worker runs one. Only the chief's writes anything."""

    def __init__(
        self,
        job: Job,
        dataset: Dataset,
        hardware: Devices,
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
            self._output / "best",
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
            if hardware.backend == "jax" and hardware.is_chief and not resumes:
                assembly.start_as_on_tensorflow(self._model)
        self._features = FeaturePlan(job.options, self._model, dataset, hardware, resumes)
        self._job = job = dataclasses.replace(job, options=self._settle(resumes, used))
        self._used = used if resumes else dataclasses.asdict(job.options)
        own = checkpoint.history if checkpoint else History()

        store = unescape(job.runtime.features) or f"{self._output}/features"
        self._features.compute(self._inputs, open_folder(store, self._outage))
        if self._features.fits_head and hardware.is_chief:
            with hardware.on_this_machine():
                own.head = self._features.fit_head()
            if job.options.keep_head and "validation" in dataset.splits:
                own.best_weights = self._model.classifier.network.get_weights()
        classifier = self._classifier_to_train()
        if checkpoint:
            self._resume(checkpoint)
        step = assembly.make_step(classifier, job.options, dataset, self._inputs, not self._used)
        saved = checkpoint.state if checkpoint else None
        self._learner = assembly.make_learner(step, hardware, saved)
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
            self._evaluation_left,
        )
        if job.runtime.restart:
            monitor.discard_logs()
        if self._features.fits_head and (job.options.head_only or job.options.keep_head):
            monitor.finish_epoch(history.head, calls_back=job.options.head_only)
        validate = None
        if "validation" in self._dataset.splits:
            validate = functools.partial(
                self._evaluate, monitor, "validation", cached=self._features.replaces_images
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
            Profile(self._hardware, logs if job.runtime.profile else None),
        ).run()

        keeps_head = job.options.keep_head and "validation/loss" in history.head
        if history.best_epoch or keeps_head:
            self._learner.set_weights(history.best_weights or self._learner.get_weights())
        epoch = history.best_epoch or (0 if keeps_head else len(history.epochs))
        say(f"Exporting and evaluating {f'epoch {epoch}' if epoch else 'the fitted head'}")
        # Cached features are right as long as the backbone has not changed.
        cached = self._features.replaces_images or (not epoch and not self._hardware.has_peers)
        temperature = self._calibrate(cached)

        @functools.cache
        def tally_of(split: str) -> Tally:
            return self._evaluate(monitor, split, lambda: None, temperature, cached)

        has_thresholds = self._dataset.multi_label and "validation" in self._dataset.splits
        thresholds = tally_of("validation").best_thresholds() if has_thresholds else []
        if is_chief:
            self._export(temperature, thresholds)
        self._hardware.barrier()  # The next evaluation's exchange might not wait so long.
        tallies = {split: tally_of(split) for split in self._dataset.splits}
        result = {
            "output": escape(job.output),
            "model": job.options.model,
            "weights": self._model.weights_from,
            "hardware": str(self._hardware),
            "classes": [escape(name) for name in self._dataset.classes],
            "exported_epoch": epoch,
            "temperature": temperature,
            **history.speed,
            "metrics": {split: self._figures(split, tally) for split, tally in tallies.items()},
            "head": history.head or None,
            "history": history.epochs or [history.head],
        }
        if is_chief:
            self._audit(result)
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
        with self._hardware.on_this_machine():
            return self._model.to_train(options)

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

    def _evaluation_left(self, epoch: int) -> int:
        options, splits = self._job.options, self._dataset.splits
        every = options.validate_every
        validations = -(-options.epochs // every) - (epoch - 1) // every
        return sum(
            self._inputs.scored(split) * (1 + validations * (split == "validation"))
            for split in splits
        )

    def _cached_answers(self, split: str, cached: bool) -> Iterator[list[Array]] | None:
        if not (cached and split in self._features.tables):
            return None
        count = self._inputs.scored(split)
        return self._features.answers(split, count, self._learner.get_weights())

    def _calibrate(self, cached: bool) -> float:
        validation = self._dataset.splits.get("validation")
        if not validation or validation.records < calibration.LEAST_IMAGES:
            return 1.0
        answers = self._cached_answers("validation", cached) or self._evaluator.answers(
            self._inputs.evaluation("validation")
        )
        classes = len(self._dataset.classes)
        return calibration.temperature_for(answers, classes, self._dataset.multi_label)

    def _evaluate(
        self,
        monitor: Monitor,
        split: str,
        between_steps: Callable[[], None],
        temperature: float = 1.0,
        cached: bool = False,
    ) -> Tally:
        tally = Tally(self._dataset.classes, self._dataset.multi_label, temperature)
        count = self._inputs.scored(split)
        if answers := self._cached_answers(split, cached):
            with self._hardware.on_this_machine():
                for block in answers:
                    tally.add(*block)
        else:
            progress = self._evaluator.filling(tally, self._inputs.evaluation(split))
            for _ in monitor.evaluating(split, count, progress):
                between_steps()
        tally.check_count(split, count)
        if not math.isfinite(tally.means()["loss"]):
            raise DivergedError(self._learner.step, self._hardware.precision)
        return tally

    def _figures(self, split: str, tally: Tally) -> dict[str, Any]:
        records = self._inputs.records(split)
        return tally.to_json() | ({"sampled_from": records} if tally.count < records else {})

    def _export(self, temperature: float, thresholds: list[float]) -> None:
        self._lock.confirm()
        for name in (
            "metrics.json",
            "report.html",
            "comparison.json",
        ):  # They would describe an earlier model.
            self._output.delete(name)
        folders = self._output / "model", self._folder("model", "AIP_MODEL_DIR", self._outage)
        weights, locations = self._learner.get_weights(), list(dict.fromkeys(map(str, folders)))
        with self._hardware.on_this_machine():
            card = dataclasses.replace(
                self._model.card, temperature=temperature, thresholds=thresholds
            )
            assembly.export_model(self._model, weights, card, locations, self._outage.limit)
        source = {"path": escape(self._dataset.path), "fingerprint": self._dataset.fingerprint}
        self._output.write_text("dataset.json", _pretty(source))

    def _audit(self, result: dict[str, Any]) -> None:
        if not self._job.audits:
            return
        tables, penalty = self._features.tables, self._history.head.get("penalty")
        try:
            with self._hardware.on_this_machine():
                found = summary.look(self._dataset, tables, self._job.options.model, penalty)
        except ShardlineError as error:  # The model is sound all the same.
            say(f"warning: the dataset is not audited: {error}")
            return
        if found:
            result["audit"] = found

    def _publish(self, result: dict[str, Any], tallies: dict[str, Tally]) -> None:
        self._lock.confirm()
        if self._history.speed:  # For `advise --calibrate`.
            self._output.write_text("speed.json", _pretty(self._history.speed))
        self._output.write_text("metrics.json", _pretty(result["metrics"]))
        options, seconds = dataclasses.asdict(self._job.options), time.monotonic() - self._started
        render = functools.partial(_report, result, tallies, self._dataset, options, seconds)
        with self._hardware.on_this_machine():
            self._output.write_text("report.html", in_tensorflow(render))


def _report(*arguments: Any) -> str:
    return str(importlib.import_module("shardline.training.run.report").render(*arguments))


def _pretty(value: Any) -> str:
    return json.dumps(value, indent=2) + "\n"
