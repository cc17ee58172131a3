"""From a plan to its last checkpoint, in two stages that each end in one: `fit` and `tune`."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from shardline._base.arrays import Array, Tensor
from shardline._base.console import say
from shardline._base.errors import ShardlineError, UsageError
from shardline._base.types import JsonObject
from shardline._dataset import Dataset
from shardline._run_folder import RunFolder
from shardline._storage.folders import open_folder
from shardline._storage.lock import Lock
from shardline._trained_on import TrainedOn
from shardline._training import timing
from shardline._training.backends.base import Devices
from shardline._training.checkpoints import Checkpoint, Checkpoints, History, has_ended
from shardline._training.evaluation.evaluator import Evaluator
from shardline._training.evaluation.metrics import Tally
from shardline._training.optimization import defaults
from shardline._training.optimization.objective import class_weights_for
from shardline._training.plan import Options, Plan
from shardline._training.reporting.profile import Profile
from shardline._training.run import assembly
from shardline._training.run.evaluation import Evaluation
from shardline._training.run.features import Features
from shardline._training.run.inputs import Inputs
from shardline._training.run.interrupts import Interrupts
from shardline._training.run.learner import DivergedError
from shardline._training.run.loop import Loop
from shardline._training.run.mirror import MirrorTest
from shardline._training.run.monitor import Monitor
from shardline._training.saver import Saver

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
        self.folder, self._lock = folder, lock
        self._checkpoints = Checkpoints(
            folder, dataset.fingerprint, dataclasses.asdict(plan.options)
        )
        self.inputs = Inputs(dataset, plan, devices)
        say(f"Training on {devices}")
        self.checkpoint = self._shared(self._latest() if devices.is_chief else None)
        self.inputs.choose_order(self.checkpoint.order if self.checkpoint else None)
        self._started -= self.checkpoint.history.seconds if self.checkpoint else 0
        with devices.on_this_machine():
            saved = self.checkpoint.state if self.checkpoint else None
            self.model = assembly.build_model(plan, dataset, devices.precision, saved)
            self.model.announce()
            if devices.backend == "jax" and devices.is_chief and not self.checkpoint:
                assembly.start_as_on_tensorflow(self.model, plan, dataset)
        self.features = Features(plan, self.model, dataset, self.inputs, devices, known)
        self.inputs.scores_few = self.features.are_rounded
        self._options = self._settled_options()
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
        return self._checkpoints.header(self.checkpoint)

    @property
    def seconds(self) -> float:
        """Spent on the run, in all its processes."""
        return time.monotonic() - self._started

    def fit(self) -> None:
        """A pretrained model starts from a head that is fitted to its features."""
        if self.checkpoint or not self._starts_from_head():
            return
        options, classifier, checkpoint = self._options, self.model.classifier, None
        if self.features.tables:  # Every host helps to compute them, and the chief keeps them.
            with self.devices.on_this_machine():
                history = History(head=self.features.fit_head(), seconds=self.seconds)
            weights = dict(zip(classifier.names, classifier.network.get_weights(), strict=True))
            if options.keep_head and self.inputs.can_validate:
                history.best_weights = weights
            state = {f"weight/{name}": weight for name, weight in weights.items()}
            state["step"] = np.asarray(np.int64(0))
            checkpoint = Checkpoint(state, self.inputs.order, history, dataclasses.asdict(options))
            self._lock.confirm()
            self._checkpoints.save(checkpoint)
            if options.head_only or options.keep_head:
                self._monitor().finish_epoch(history.head, calls_back=options.head_only)
        self.checkpoint = self._shared(checkpoint)

    def tune(self, interrupts: Interrupts) -> None:
        """Trains for the epochs that are left."""
        if self.checkpoint and has_ended(self.header):
            return
        options, devices, features = self._options, self.devices, self.features
        if features.replace_images and features.head:
            self.inputs.train_on_features(features.tables["train"])
            classifier, unchanging = features.head.on_features(), features
        else:
            with devices.on_this_machine():
                classifier, unchanging = self.model.to_train(options), None
        start = self.checkpoint or Checkpoint({}, {}, History(), dataclasses.asdict(options))
        self._resume(start)
        step = assembly.make_step(classifier, options, self.dataset, self.inputs, not start.used)
        learner = assembly.make_learner(step, devices, start.state or None)
        history = start.history
        history.running = devices.broadcast(history.running)
        evaluation = self.evaluation(learner.weights, unchanging)
        history.mirrors |= options.always_flip or options.augment == "imagenet"
        mirror = MirrorTest(
            self.model.classifier, learner.weights, self.dataset, self.inputs, devices
        )

        ends_at = self.plan.deadline - self.inputs.allowance.after_training

        def may_mirror(between_steps: Callable[[], None]) -> bool:
            has_learnt = learner.step or options.weights != "none"
            is_wanted = bool(options.flip and options.augment != "none" and has_learnt)
            return is_wanted and mirror.passes(ends_at - time.time(), between_steps)

        def validate(between_steps: Callable[[], None]) -> Tally:
            return self.require_finite(evaluation.score("validation", between_steps), learner.step)

        def capture() -> Checkpoint:
            so_far = dataclasses.replace(history.copy(), seconds=self.seconds)
            return Checkpoint(learner.snapshot(), self.inputs.order, so_far, start.used)

        runtime, checkpoints = self.plan.runtime, self._checkpoints if devices.is_chief else None
        saver = Saver(checkpoints, capture, runtime.checkpoint_every, self._lock.confirm)
        monitor = self._monitor(evaluation)
        Loop(
            options,
            devices,
            self.inputs,
            learner,
            history,
            monitor,
            validate if self.inputs.can_validate else None,
            saver,
            interrupts,
            lock=self._lock,
            profile=Profile(devices, monitor.logs if runtime.profile else None),
            may_mirror=may_mirror,
            ends_at=ends_at,
        ).run()
        self.checkpoint = self._shared(saver.written)

    def evaluation(self, weights: Sequence[Tensor], features: Features | None) -> Evaluation:
        evaluator = Evaluator(self.model.classifier, weights, self.devices)
        return Evaluation(self.dataset, self.inputs, evaluator, weights, features)

    def require_finite(self, tally: Tally, step: int) -> Tally:
        if not math.isfinite((tally.with_seen or tally).means()["loss"]):
            raise DivergedError(step, self.devices.precision)
        return tally

    def _pace(self) -> float:
        """The seconds that it takes to score an image."""
        count = min(self.inputs.records("train"), max(_TIMED_IMAGES, self._options.batch_size))
        if self.features.are_rounded and self.features.head and not self._options.epochs:
            count = min(count, _TIMED_IMAGES)
            answers = functools.partial(self.features.exactly(), "train", np.arange(count))
        else:
            weights = self.devices.replicate(self.model.classifier.network.get_weights())
            evaluator = Evaluator(self.model.classifier, weights, self.devices)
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
        if folder.has("model") and not (folder.has("superseded") or self._checkpoints.names()):
            raise ShardlineError(
                f"{folder} holds a model that this run would replace. Choose another OUTPUT, or "
                "add --restart to discard it"
            )
        return self._checkpoints.latest()

    def _shared(self, checkpoint: Checkpoint | None) -> Checkpoint | None:
        """The chief's. Other hosts may not see the folder, and get its arrays on the devices."""
        header = self.devices.broadcast(self._checkpoints.header(checkpoint) if checkpoint else {})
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
        self._lock.confirm()
        if not (self.checkpoint and has_ended(self.header) and folder.has("scores")):
            folder.supersede()
        if not self.checkpoint:
            folder.delete("trained_on")
            self._checkpoints.discard()
            self._monitor().discard_logs()
            if self.plan.found:
                folder.write_json("search", self.plan.found)
            else:
                folder.delete("search")
        if not (self.checkpoint and folder.has("options")):
            folder.write_json("options", dataclasses.asdict(self._options))

    def _find_seen(self) -> dict[str, list[int]]:
        """Notes what this run trains on, and finds the copies of it among the held-out images."""
        plan, dataset = self.plan, self.dataset
        if not (memory := TrainedOn.stored_in(self.folder)):
            known = TrainedOn.stored_in(RunFolder(plan.previous)) if plan.previous else None
            memory = TrainedOn.of_dataset(dataset, self.inputs.records("train"), known)
            if plan.earlier_model and (earlier := TrainedOn.of_model(plan.earlier_model)):
                memory.inherit(earlier)
            if known and plan.found and plan.found["is_inherited"] and plan.found["queries"]:
                memory.inherit(known)  # Its queries learnt from that run's images.
            memory.store_in(self.folder)
        seen = memory.seen_in(dataset, dataset.splits.keys() - {"train"})
        return {split: records.tolist() for split, records in seen.items()}

    def _resume(self, checkpoint: Checkpoint) -> None:
        state = checkpoint.state
        if not state.get("step"):
            return
        into_epoch = state["step"] % self.inputs.steps_per_epoch
        if checkpoint.order != self.inputs.order and into_epoch:
            say("The hosts or the engine changed the order of the data, so the epoch starts again")
            state["step"] -= into_epoch
            checkpoint.history.running = []
        say(f"Resuming from step {state['step']}")

    def _monitor(self, evaluation: Evaluation | None = None) -> Monitor:
        options, is_chief = self._options, self.devices.is_chief
        # Nothing waits for the logs.
        logs = open_folder(str(self.folder.folder("logs")), outage=0) if is_chief else None
        callbacks = self.plan.callbacks if is_chief else ()
        common = logs, options.epochs, self.inputs.steps_per_epoch, callbacks
        if not evaluation:
            return Monitor(*common)
        left = functools.partial(evaluation.images_left, options)
        return Monitor(*common, left, lambda: evaluation.speed)
