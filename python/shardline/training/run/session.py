"""One training run, from the first weights or a checkpoint to the published results."""

import dataclasses
import functools
import time
from typing import cast

from shardline._base.console import say
from shardline._base.escapes import escape
from shardline.dataset import Dataset
from shardline.errors import ShardlineError
from shardline.storage.lock import Lock
from shardline.storage.outage import Outage
from shardline.training.audit import summary
from shardline.training.backends.base import Devices
from shardline.training.checkpoints import Checkpoint, History
from shardline.training.json_object import JsonObject
from shardline.training.model.classifier import Classifier
from shardline.training.optimization import defaults
from shardline.training.options import Job, Options
from shardline.training.reporting.profile import Profile
from shardline.training.reporting.result import TrainResult
from shardline.training.run import assembly
from shardline.training.run.evaluation import Evaluation
from shardline.training.run.feature_plan import FeaturePlan
from shardline.training.run.inputs import Inputs
from shardline.training.run.interrupts import Interrupts
from shardline.training.run.loop import Loop
from shardline.training.run.monitor import Monitor
from shardline.training.run.output import Output
from shardline.training.saver import Saver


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
        self._lock = lock or Lock()
        self._output = Output(job, dataset, outage or Outage(job.runtime.outage), self._lock)
        say(f"Training on {hardware}")

        checkpoint = None if job.runtime.restart else self._output.checkpoints.latest()
        if not (job.runtime.restart or self._output.checkpoints.folder.names()):
            self._output.require_no_model()
        saved = checkpoint.state if checkpoint else None
        order, used = hardware.broadcast(
            (checkpoint.order, checkpoint.used) if checkpoint else (None, None)
        )
        resumes = order is not None
        self._inputs.choose_order(order)
        with hardware.on_this_machine():
            self._model = assembly.build_model(job, dataset, hardware, saved)
            if hardware.backend == "jax" and hardware.is_chief and not resumes:
                assembly.start_as_on_tensorflow(self._model)
        self._features = FeaturePlan(job.options, self._model, dataset, hardware, resumes)
        self._job = job = dataclasses.replace(job, options=self._settle(resumes, used))
        self._used = used if resumes else dataclasses.asdict(job.options)
        history = checkpoint.history if checkpoint else History()

        self._features.compute(self._inputs, self._output.features())
        if self._features.fits_head and hardware.is_chief:
            self._fit_head(history)
        classifier = self._classifier_to_train()
        if checkpoint:
            self._resume(checkpoint)
        step = assembly.make_step(
            classifier, job.options, dataset, self._inputs, first_release=not self._used
        )
        self._learner = assembly.make_learner(step, hardware, saved)
        # Other workers may not see the checkpoints. They get the chief's state and history.
        shared = ("epochs", "running", "best_epoch", "head")
        chiefs = hardware.broadcast({name: getattr(history, name) for name in shared})
        self._history = dataclasses.replace(history, **chiefs)
        self._started -= history.seconds
        self._evaluation = Evaluation(
            dataset, self._inputs, self._features, self._model.classifier, self._learner, hardware
        )

    def run(self, interrupts: Interrupts) -> TrainResult:
        if self._hardware.is_chief:
            self._output.begin(self._job.options)
        self._train(interrupts)
        result = self._finish(self._restore_best())
        self._hardware.last_barrier()
        return result

    def _settle(self, resumes: bool, used: JsonObject | None) -> Options:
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

    def _fit_head(self, history: History) -> None:
        with self._hardware.on_this_machine():
            history.head = self._features.fit_head()
        if self._job.options.keep_head and "validation" in self._dataset.splits:
            history.best_weights = self._model.classifier.network.get_weights()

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

    def _train(self, interrupts: Interrupts) -> None:
        job, evaluation, is_chief = self._job, self._evaluation, self._hardware.is_chief
        logs = self._output.logs() if is_chief else None
        monitor = Monitor(
            logs,
            job.options.epochs,
            self._inputs.steps_per_epoch,
            job.callbacks if is_chief else (),
            functools.partial(evaluation.images_left, job.options),
            lambda: evaluation.speed,
        )
        if job.runtime.restart:
            monitor.discard_logs()
        if self._features.fits_head and (job.options.head_only or job.options.keep_head):
            monitor.finish_epoch(self._history.head, calls_back=job.options.head_only)
        validates = "validation" in self._dataset.splits
        checkpoints = self._output.checkpoints if is_chief else None
        Loop(
            job,
            self._hardware,
            self._inputs,
            self._learner,
            self._history,
            monitor,
            functools.partial(evaluation.score, "validation") if validates else None,
            Saver(checkpoints, self._capture, job.runtime.checkpoint_every, self._lock.confirm),
            interrupts,
            lock=self._lock,
            profile=Profile(self._hardware, logs if job.runtime.profile else None),
        ).run()

    def _capture(self) -> Checkpoint:
        history = self._history.copy()
        history.seconds = time.monotonic() - self._started
        return Checkpoint(self._learner.snapshot(), self._inputs.order, history, self._used)

    def _restore_best(self) -> int:
        """Gives the learner the weights to export, and returns their epoch: 0 for a fitted head."""
        history = self._history
        keeps_head = self._job.options.keep_head and "validation/loss" in history.head
        if not (history.best_epoch or keeps_head):
            return len(history.epochs)
        # A worker that lacks them offers its own, and gets the chief's.
        self._learner.set_weights(history.best_weights or self._learner.get_weights())
        return history.best_epoch

    def _finish(self, epoch: int) -> TrainResult:
        """The model is exported before the long evaluation, which a preemption could cut short."""
        job, dataset, hardware = self._job, self._dataset, self._hardware
        history, evaluation = self._history, self._evaluation
        say(f"Exporting and evaluating {f'epoch {epoch}' if epoch else 'the fitted head'}")
        evaluation.trusts_features |= not epoch and not hardware.has_peers  # The chief's alone.
        evaluation.calibrate()
        tally_of = functools.cache(evaluation.score)
        has_thresholds = dataset.multi_label and "validation" in dataset.splits
        thresholds = tally_of("validation").best_thresholds() if has_thresholds else []
        if hardware.is_chief:
            card = dataclasses.replace(
                self._model.card, temperature=evaluation.temperature, thresholds=thresholds
            )
            weights = self._learner.get_weights()
            with hardware.on_this_machine():
                self._output.export(self._model, weights, card)
        hardware.barrier()  # The next evaluation's exchange might not wait so long.

        tallies = {split: tally_of(split) for split in dataset.splits}
        result: TrainResult = {
            "output": escape(job.output),
            "model": job.options.model,
            "weights": self._model.weights_from,
            "hardware": str(hardware),
            "classes": [escape(name) for name in dataset.classes],
            "exported_epoch": epoch,
            "temperature": evaluation.temperature,
            **cast(TrainResult, history.speed),
            "metrics": {split: evaluation.metrics(split, tallies[split]) for split in tallies},
            "head": history.head or None,
            "history": history.epochs or [history.head],
        }
        if hardware.is_chief:
            with hardware.on_this_machine():
                if job.audits and (found := self._audit()):
                    result["audit"] = found
                seconds = time.monotonic() - self._started
                self._output.publish(result, tallies, job.options, history.speed, seconds)
        return result

    def _audit(self) -> summary.AuditSummary | None:
        tables, penalty = self._features.tables, self._history.head.get("penalty")
        try:
            return summary.summarise(self._dataset, tables, self._job.options.model, penalty)
        except ShardlineError as error:  # The model is sound all the same.
            say(f"warning: the dataset is not audited: {error}")
            return None
