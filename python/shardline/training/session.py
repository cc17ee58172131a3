"""One training run, from the first weights or a checkpoint to the published results."""

import dataclasses
import functools
import json
import math
import os
from collections.abc import Callable
from typing import Any

from shardline._json import escape, unescape
from shardline.dataset import Dataset
from shardline.errors import UsageError
from shardline.training import export, models, report
from shardline.training.card import Card, find_model
from shardline.training.checkpoints import Checkpoint, Checkpoints, History
from shardline.training.classifier import Classifier
from shardline.training.console import say
from shardline.training.evaluator import Evaluator
from shardline.training.folders import Folder, open_folder
from shardline.training.hardware import Hardware
from shardline.training.inputs import Inputs
from shardline.training.interrupts import Interrupts
from shardline.training.learner import DivergedError, Learner
from shardline.training.loop import Loop
from shardline.training.metrics import Tally
from shardline.training.monitor import Monitor
from shardline.training.objective import Objective
from shardline.training.optimizer import Optimizer
from shardline.training.options import Job
from shardline.training.saver import Saver


class Session:
    """Every worker runs one. Only the chief's writes anything."""

    def __init__(self, job: Job, dataset: Dataset, hardware: Hardware) -> None:
        self._job = job
        self._dataset = dataset
        self._hardware = hardware
        self._inputs = Inputs(dataset, job, hardware)
        self._order = {"hosts": hardware.hosts, "engine": hardware.engine}
        self._output = open_folder(job.output)
        self._checkpoints = Checkpoints(
            self._folder("checkpoints", "AIP_CHECKPOINT_DIR"),
            dataset.fingerprint,
            dataclasses.asdict(job.options),
        )
        say(f"Training on {hardware}")

        checkpoint = None if job.runtime.restart else self._checkpoints.latest()
        with hardware.on_this_machine():
            self._card, self._classifier, self._weights_from = self._build_model()
        self._learner = self._make_learner(self._resume(checkpoint) if checkpoint else None)
        # Other workers may not see the checkpoints. They get the chief's state and history.
        own = checkpoint.history if checkpoint else History()
        epochs, running, best_epoch = hardware.chiefs([own.epochs, own.running, own.best_epoch])
        self._history = History(epochs, running, best_epoch, own.best_weights, own.speed)
        self._evaluator = Evaluator(self._classifier, self._learner.weights, hardware)

    def run(self, interrupts: Interrupts) -> dict[str, Any]:
        """Returns what `train --json` prints."""
        job, history, is_chief = self._job, self._history, self._hardware.is_chief
        if is_chief:
            # Also shows at once whether OUTPUT can be written.
            self._output.write_text("options.json", _pretty(dataclasses.asdict(job.options)))
            if job.runtime.restart:
                self._checkpoints.discard()
        logs = self._folder("logs", "AIP_TENSORBOARD_LOG_DIR") if is_chief else None
        monitor = Monitor(logs, job.options.epochs, self._inputs.steps_per_epoch)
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
            Saver(checkpoints, self._capture, job.runtime.checkpoint_every),
            interrupts,
        ).run()

        if history.best_epoch:
            self._learner.set_weights(history.best_weights or self._learner.get_weights())
        exported_epoch = history.best_epoch or len(history.epochs)
        say(f"Evaluating and exporting epoch {exported_epoch}")
        tallies = {split: self._evaluate(split, lambda: None) for split in self._dataset.splits}
        result = {
            "output": escape(job.output),
            "model": job.options.model,
            "weights": self._weights_from,
            "hardware": str(self._hardware),
            "classes": [escape(name) for name in self._card.classes],
            "exported_epoch": exported_epoch,
            **history.speed,
            "metrics": {split: tally.to_json() for split, tally in tallies.items()},
            "history": history.epochs,
        }
        if is_chief:
            with self._hardware.on_this_machine():
                self._publish(result, tallies)
        self._hardware.anyone(False)  # A worker that left now would look lost to the chief.
        return result

    def _folder(self, name: str, vertex_variable: str) -> Folder:
        location = os.environ.get(vertex_variable)
        return open_folder(location) if location else self._output / name

    def _build_model(self) -> tuple[Card, Classifier, str]:
        """Also says where the weights come from: none, pretrained, or an earlier run's folder."""
        options, dataset = self._job.options, self._dataset
        origin, available = options.weights, models.has_pretrained_weights(options.model)
        if origin == "auto":
            origin = "pretrained" if available else "none"
        if origin == "pretrained" and not available:
            raise UsageError(f"{options.model} has no pretrained weights. Leave out --weights")
        say(f"Model: {options.model} at {options.size} px; weights: {origin}")
        card = Card(
            options.model,
            origin == "pretrained",
            options.size,
            options.eval_crop,
            dataset.classes,
            dataset.multi_label,
        )
        build = functools.partial(
            models.build,
            seed=options.seed,
            precision=self._hardware.precision,
            frozen=options.freeze_backbone,
        )
        if origin in ("none", "pretrained"):
            return card, build(card), origin

        folder, earlier = find_model(open_folder(unescape(origin)))
        if earlier.model.lower() != card.model.lower():
            raise UsageError(f"{folder} holds {earlier.model}, not {card.model}. Leave out --model")
        card = dataclasses.replace(card, pretrained=earlier.pretrained)
        classifier = build(card)
        weights = [weight.numpy() for weight in export.load(folder).weights]
        kept = models.inherit(classifier, card, earlier, weights)
        say(f"The earlier run knows {kept} of these {len(card.classes)} classes")
        return card, classifier, origin

    def _make_learner(self, saved: dict[str, Any] | None) -> Learner:
        options, train = self._job.options, self._dataset.splits["train"]
        steps = self._inputs.steps_per_epoch
        optimizer = Optimizer.plan(options, steps, warm_start=self._weights_from != "none")
        say(
            f"{train.records:,} images in {len(self._card.classes):,} classes; {steps:,} steps of "
            f"{options.batch_size:,} an epoch; {optimizer.name} at up to {optimizer.peak_rate:.3g}"
        )
        return Learner(
            self._classifier,
            Objective(options, self._card.multi_label, train.class_counts, train.records),
            optimizer,
            self._hardware,
            full_batch=min(options.batch_size, train.records),
            seed=options.seed,
            saved=saved,
        )

    def _resume(self, checkpoint: Checkpoint) -> dict[str, Any]:
        state = checkpoint.state
        into_epoch = state["step"] % self._inputs.steps_per_epoch
        if checkpoint.order != self._order and into_epoch:
            say("The hosts or the engine changed the order of the data, so the epoch starts again")
            state["step"] -= into_epoch
            checkpoint.history.running = []
        say(f"Resuming from step {state['step']}")
        return state

    def _capture(self) -> Checkpoint:
        return Checkpoint(self._learner.snapshot(), self._order, self._history.copy())

    def _evaluate(self, split: str, between_steps: Callable[[], None]) -> Tally:
        tally = Tally(self._card.classes, self._card.multi_label)
        self._evaluator.fill(tally, self._inputs.evaluation(split), between_steps)
        tally.check_count(split, self._dataset.splits[split].records)
        if not math.isfinite(tally.means()["loss"]):
            raise DivergedError(self._learner.step)
        return tally

    def _publish(self, result: dict[str, Any], tallies: dict[str, Tally]) -> None:
        classifier = self._classifier
        if self._hardware.precision != "float32":  # Whatever serves it may lack 16-bit floats.
            classifier = models.build(self._card, self._job.options.seed)
        folders = {
            str(f): f for f in (self._output / "model", self._folder("model", "AIP_MODEL_DIR"))
        }
        weights = self._learner.get_weights()
        export.export(classifier, weights, self._card, list(folders.values()))
        self._output.write_text("metrics.json", _pretty(result["metrics"]))
        self._output.write_text("report.html", report.render(result, tallies, self._dataset))


def _pretty(value: Any) -> str:
    return json.dumps(value, indent=2) + "\n"
