"""From a plan to the checkpoint of a fitted head. loop.py goes on from there."""

import dataclasses
import functools
import math
import time

import numpy as np

from shardline._base.arrays import Array
from shardline._base.console import say
from shardline._base.errors import ShardlineError, UsageError
from shardline._base.escapes import unescape
from shardline._base.types import JsonObject
from shardline._dataset import Dataset
from shardline._run_folder import RunFolder
from shardline._storage.folders import open_folder
from shardline._storage.lock import Lock
from shardline._trained_on import TrainedOn
from shardline._training import timing
from shardline._training.backends.base import Devices
from shardline._training.checkpoints import Checkpoint, Checkpoints, History, has_ended
from shardline._training.evaluation.metrics import Tally
from shardline._training.optimization import defaults
from shardline._training.optimization.class_weights import class_weights_for
from shardline._training.plan import Options, Plan
from shardline._training.run.evaluation import Evaluation
from shardline._training.run.failures import DivergedError
from shardline._training.run.features import Features
from shardline._training.run.inputs import Inputs
from shardline._training.run.model import Model
from shardline._training.run.monitor import Monitor

_TIMED_IMAGES = 16


class Trainer:
    """Every host has one, and calls its methods. Only the chief's touches the run's folder."""

    def __init__(
        self,
        plan: Plan,
        dataset: Dataset,
        devices: Devices,
        folder: RunFolder,
        lock: Lock,
        known: Array | None = None,
    ) -> None:
        """See `Features` for what is `known`."""
        self._started = time.monotonic()
        self.plan, self.dataset, self.devices = plan, dataset, devices
        self.folder, self.lock = folder, lock
        self.checkpoints = Checkpoints(
            folder, dataset.fingerprint, dataclasses.asdict(plan.options)
        )
        self.inputs = Inputs(dataset, plan, devices)
        say(f"Training on {devices}")
        self.checkpoint = self.shared(self._latest() if devices.is_chief else None)
        self.inputs.choose_order(self.checkpoint.order if self.checkpoint else None)
        self._started -= self.checkpoint.history.seconds if self.checkpoint else 0
        self.model = Model(
            plan, dataset, devices, self.checkpoint.state if self.checkpoint else None
        )
        self.model.announce()
        if devices.backend == "jax" and devices.is_chief and not self.checkpoint:
            from shardline._training.run.assembly import start_as_on_tensorflow

            with devices.on_this_machine():
                start_as_on_tensorflow(self.model.built, plan, dataset)
        self.features = Features(plan, self.model, dataset, self.inputs, devices, known)
        self.inputs.scores_few = self.features.are_rounded
        self.options = self._settled_options()
        pace = self._pace() if plan.runtime.time_limit else 0
        if pace and not (plan.found and plan.found["time_limit"]):  # Else the search saw to it.
            timing.require_enough(plan, dataset, devices, pace)
        if devices.is_chief:
            self._begin()
        seen = devices.broadcast(self._find_seen() if devices.is_chief else {})
        if pace:
            allowance = timing.allowance(plan, dataset, devices, pace)
            self.inputs.allowance = timing.Allowance(*devices.broadcast(allowance))
        self.inputs.seen = {
            split: np.array([i for i in records if i < self.inputs.allowance.most_scored], np.int64)
            for split, records in seen.items()
        }
        if plan.options.patience and not self.inputs.can_validate:
            raise UsageError(
                "--patience needs validation images that are not copies of training images"
            )

    @property
    def header(self) -> JsonObject:
        assert self.checkpoint
        return self.checkpoints.header(self.checkpoint)

    @property
    def has_ended(self) -> bool:
        return self.checkpoint is not None and has_ended(self.header)

    @property
    def seconds(self) -> float:
        """Spent on the run, in all its processes."""
        return time.monotonic() - self._started

    def fit(self) -> None:
        """A pretrained model starts from a head that is fitted to its features."""
        if self.checkpoint or not self._starts_from_head():
            return
        options, checkpoint = self.options, None
        if self.features.tables:  # Every host helps to compute them, and the chief keeps them.
            weights, row = self.features.fit_head()
            history = History(head=row, seconds=self.seconds)
            if options.keep_head and self.inputs.can_validate:
                history.best_weights = weights
            state = {f"weight/{name}": weight for name, weight in weights.items()}
            state["step"] = np.asarray(np.int64(0))
            checkpoint = Checkpoint(state, self.inputs.order, history, dataclasses.asdict(options))
            self.lock.confirm()
            self.checkpoints.save(checkpoint)
            if options.head_only or options.keep_head:
                self.monitor().finish_epoch(history.head, calls_back=options.head_only)
        self.checkpoint = self.shared(checkpoint)

    def require_finite(self, tally: Tally, step: int) -> Tally:
        if not math.isfinite((tally.with_seen or tally).means()["loss"]):
            raise DivergedError(step, self.devices.precision)
        return tally

    def _pace(self) -> float:
        """The seconds that it takes to score an image."""
        count = min(self.inputs.records("train"), max(_TIMED_IMAGES, self.options.batch_size))
        if self.features.are_rounded and self.features.head and not self.options.epochs:
            count = min(count, _TIMED_IMAGES)
            exactly = self.features.computing(rounded=False)
            answers = functools.partial(exactly, "train", np.arange(count))
        else:
            evaluator = self.model.evaluator(self.model.weights())
            answers = functools.partial(evaluator.answers, self.inputs.first("train", count))
        for _ in range(2):  # The first compiles.
            started = time.monotonic()
            list(answers())
        return (time.monotonic() - started) / count

    def _latest(self) -> Checkpoint | None:
        folder = self.folder
        if self.plan.runtime.restart:
            return None
        # Checkpoints may have been deleted to save space.
        if folder.has("model") and not (folder.has("superseded") or self.checkpoints.names()):
            raise ShardlineError(
                f"{folder} holds a model that this run would replace. Choose another OUTPUT, or "
                "add --restart to discard it"
            )
        return self.checkpoints.latest()

    def shared(self, checkpoint: Checkpoint | None) -> Checkpoint | None:
        """The chief's. Other hosts may not see the folder, and get its arrays on the devices."""
        header = self.devices.broadcast(self.checkpoints.header(checkpoint) if checkpoint else {})
        return checkpoint or (Checkpoint.from_header(header) if header else None)

    def _starts_from_head(self) -> bool:
        options, weights = self.plan.options, self.model.weights_from
        if options.head_only and weights == "none":
            raise UsageError(
                f"{options.model} has no pretrained weights here, so its features mean nothing. "
                "Choose another --model, or train it for some --epochs"
            )
        if options.head_only and not self.features.head:
            raise UsageError(
                "features need the native loader, and a model that ends in Dense(num_classes). "
                "Use --freeze-backbone with --epochs instead"
            )
        return options.head_only or (weights == "pretrained" and self.features.head is not None)

    def _settled_options(self) -> Options:
        """With nothing left open. A resumed run keeps the values that it began with."""
        options = dataclasses.replace(self.plan.options, weights=self.model.weights_from)
        warm = options.weights != "none"
        if self.checkpoint:
            used = self.checkpoint.used
            return Options(**used) if used else defaults.settle_as_first_release(options, warm)
        start = defaults.Start(warm, self.model.card.pretrained, self._starts_from_head())
        steps = options.epochs * self.inputs.steps_per_epoch
        if options.class_weights == "rare" and class_weights_for(options, self.dataset).max() > 1:
            options = dataclasses.replace(
                options, select_by=options.select_by or "balanced_accuracy"
            )
        return defaults.settle(options, start, steps, self.dataset.multi_label)

    def _begin(self) -> None:
        """Whatever came of an earlier run, or of a checkpoint that is gone, must be made again."""
        folder = self.folder
        self.lock.confirm()
        if not (self.has_ended and folder.has("scores")):
            folder.supersede()
        if not self.checkpoint:
            folder.delete("trained_on")
            self.checkpoints.discard()
            self.monitor().discard_logs()
            if self.plan.found:
                folder.write_json("search", self.plan.found)
            else:
                folder.delete("search")
        if not (self.checkpoint and folder.has("options")):
            folder.write_json("options", dataclasses.asdict(self.options))

    def _find_seen(self) -> dict[str, list[int]]:
        """Notes what this run trains on, and finds the copies of it among the held-out images."""
        plan, dataset = self.plan, self.dataset
        if not (memory := TrainedOn.stored_in(self.folder)):
            known = TrainedOn.stored_in(RunFolder(plan.previous)) if plan.previous else None
            memory = TrainedOn.of_dataset(dataset, self.inputs.records("train"), known)
            for model in filter(None, (plan.earlier_model, unescape(plan.options.teacher))):
                if earlier := TrainedOn.of_model(model):
                    memory.inherit(earlier)
            if plan.options.pile:
                pile = Dataset(unescape(plan.options.pile))
                memory.inherit(TrainedOn.of_dataset(pile, pile.steps("train", 1)))
            if known and plan.found and plan.found["is_inherited"] and plan.found["queries"]:
                memory.inherit(known)  # Its queries learnt from that run's images.
            memory.store_in(self.folder)
        seen = memory.seen_in(dataset, dataset.splits.keys() - {"train"})
        return {split: records.tolist() for split, records in seen.items()}

    def monitor(self, evaluation: Evaluation | None = None) -> Monitor:
        options, is_chief = self.options, self.devices.is_chief
        # Nothing waits for the logs.
        logs = open_folder(str(self.folder.folder("logs")), outage=0) if is_chief else None
        callbacks = self.plan.callbacks if is_chief else ()
        common = logs, options.epochs, self.inputs.steps_per_epoch, callbacks
        if not evaluation:
            return Monitor(*common)
        left = functools.partial(evaluation.images_left, options)
        return Monitor(*common, left, lambda: evaluation.speed)
