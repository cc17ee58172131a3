"""Goes up the plan's steps, from cheap to dear. docs/models/search.md has the rules."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shardline._base.arrays import Array
from shardline._base.console import duration, say
from shardline._dataset import Dataset
from shardline._model.dinov2.weights import BACKBONES, BLOCKS, PATCH, queries_as_text
from shardline._model.sizes import sides
from shardline._training import timing
from shardline._training.backends.base import Devices
from shardline._training.plan import Options, Plan
from shardline._training.run.inputs import FEW_SCORED, MEMORY, check_memory
from shardline._training.search import record
from shardline._training.search.trials import Sample, Trial, Trials, pace_of, token_bytes, work_of

_FEWEST_FITTED, _MOST_FITTED = 200, 3000
_MOST_TOKEN_BYTES = 2.5e9  # In the first trial.
_BOTH = [BLOCKS, 8]
_READINGS = ([8], [BLOCKS], _BOTH)
_SINGLE_DOUBT = 1.15  # Two blocks are usually better, so one has to win clearly.
_LEAST_GAIN = 0.03  # Of the regret.
_NO_ROOM = 0.995  # Of the merit.
_MOST_GROWTH = 16
# Errors fall as a power of the number of images. These are by how much faster than a head's.
_TUNED_GAIN, _SCRATCH_GAIN = 0.08, 0.15
_TRAINING = 1.5  # A pass forward or back, beside an exact answer.
_LEAST_ENLARGEMENT = 1.3  # Of a side, for it to be worth a trial.
_ACCELERATOR = 30  # Times a CPU's speed, at least.
# Fitting a head takes as long as so many images in DINOv2-small at 112 px, and more for each class.
_HEAD_IMAGES, _HEAD_IMAGES_A_CLASS = 120, 4
_USUAL_WORK = 1.5e9  # For one of those.
_COMPILING_SECONDS = 20


class Found(NamedTuple):
    plan: Plan
    features: Array | None  # In int8, of the first training records. Only the chief has them.


def climb(plan: Plan, dataset: Dataset, devices: Devices) -> Found:
    """Every host must call it. The chief fits heads alone, on its CPU, and all of them train."""
    check_memory(plan.options, devices)
    return _Climb(plan, dataset, devices).run()


class _Climb:
    def __init__(self, plan: Plan, dataset: Dataset, devices: Devices) -> None:
        self._plan, self._dataset, self._devices = plan, dataset, devices
        self._images = dataset.steps("train", 1, subset=plan.options.subset)
        self._tried: list[record.Tried] = []
        paces = [pace_of(plan, dataset, rounded) for rounded in (True, False) if devices.is_chief]
        self._pace, exact_pace = devices.broadcast(paces)
        self._exact = exact_pace / self._pace  # Times the time that int8 takes.
        each = self._pace * work_of(plan.options, BLOCKS)
        self._speed = 1 if devices.kind == "CPU" else _ACCELERATOR * devices.replicas
        timing.require_enough(plan, dataset, devices, each * self._exact / self._speed)
        room = min(self._spare() / 5 / each, _MOST_TOKEN_BYTES / token_bytes(plan.options))
        most = devices.broadcast(int(np.clip(room, _FEWEST_FITTED, _MOST_FITTED)))
        sample = Sample.of(dataset, self._images, most)
        self._trials = Trials(plan, dataset, devices, sample)
        self._sampled = sample.fitted + len(sample.held_out)

    def run(self) -> Found:
        first, *steps = self._plan.steps or [{"options": {}}]
        options = dataclasses.replace(self._plan.options, **first["options"])
        self._announce(options, [step["options"] for step in steps])
        best = self._best_of(self._frozen(options, _READINGS), None)
        has_paid = True
        for step in steps:
            if best.merit >= _NO_ROOM or (step["follows"] and not has_paid):
                continue
            options, before = dataclasses.replace(best.options, **step["options"]), best
            is_trained = best.is_trained or "epochs" in step["options"] or "tune" in step["options"]
            blocks = best.blocks if options.model == best.options.model else _BOTH
            if step["options"].keys() == {"size"} and not is_trained:
                options = self._affordable(options, best)
            seconds = sum(self._seconds(options, max(blocks), is_trained))
            held = 0 if is_trained else self._trials.sample.fitted * token_bytes(options)
            recipe = record.recipe_of(options, blocks, is_trained)
            if self._devices.broadcast(seconds > self._spare()):
                say(f"No time for {recipe}: it needs about {duration(seconds)}")
            elif self._devices.broadcast(held > MEMORY / 2):
                say(f"No room for {recipe}: it needs about {held / 1e9:.1f} GB")
            elif is_trained:
                best = self._best_of(
                    [self._trials.trained(options, best, self._record(best))], best
                )
            else:
                best = self._best_of(self._frozen(options, [blocks]), best)
            has_paid = best is not before
        say(f"Chose {record.recipe_of(best.options, best.blocks, bool(best.options.epochs))}")
        features = np.concatenate(best.features, axis=1) if best.features else None
        found = self._record(best)
        found["cross_validation"] = self._trials.cross_validation(best)
        return Found(record.applied(self._plan, found), features)

    def _affordable(self, options: Options, best: Trial) -> Options:
        """At a smaller size, if there is time only for that."""
        spare, least = self._spare(), _LEAST_ENLARGEMENT * max(sides(best.options.size))
        sizes = range(max(sides(options.size)), math.ceil(least) - 1, -PATCH)
        smaller = (dataclasses.replace(options, size=size) for size in sizes)
        fitting = (o for o in smaller if sum(self._seconds(o, max(best.blocks), False)) <= spare)
        size = self._devices.broadcast(next(fitting, options).size)
        return dataclasses.replace(options, size=size)

    def _frozen(self, options: Options, readings: Sequence[list[int]]) -> list[Trial]:
        own = self._trials.frozen(options, readings) if self._devices.is_chief else []
        figures = self._devices.broadcast([trial[1:8] for trial in own])
        return own or [Trial(options, *each) for each in figures]

    def _best_of(self, trials: list[Trial], best: Trial | None) -> Trial:
        """One of `trials` if it pays, and else `best`."""
        winner = min(trials, key=self._expected_regret)
        to_beat = (1 - _LEAST_GAIN) * self._expected_regret(best) if best else math.inf
        pays = self._devices.broadcast(self._expected_regret(winner) < to_beat)
        for trial in trials:
            self._tried.append(
                {
                    "recipe": record.recipe_of(trial.options, trial.blocks, trial.is_trained),
                    "accuracy": trial.accuracy,
                    "loss": trial.loss,
                    "seconds": trial.seconds,
                    "taken": pays and trial is winner,
                }
            )
            say("Tried {}: accuracy {} in {}; {}".format(*record.cells_of(self._tried[-1])))
        return winner if pays or not best else best

    def _expected_regret(self, trial: Trial) -> float:
        """With all the images, from which a network that is trained gains more than a head."""
        gain = _TUNED_GAIN if trial.options.model in BACKBONES else _SCRATCH_GAIN
        growth = min(self._images / self._trials.sample.fitted, _MOST_GROWTH)
        doubt = _SINGLE_DOUBT if len(trial.blocks) == 1 and len(self._tried) < len(_READINGS) else 1
        has_learnt = all(trial.accuracy >= other["accuracy"] / 2 for other in self._tried)
        return float(doubt * trial.regret / growth ** (gain * (trial.is_trained and has_learnt)))

    def _record(self, best: Trial) -> record.Record:
        queries = [head.queries for head in best.heads if best.options.model in BACKBONES]
        found: record.Record = {
            "start": dataclasses.asdict(self._plan.options),
            "steps": self._plan.steps,
            "dataset": self._dataset.fingerprint,
            "images": self._dataset.splits["train"].records,
            "time_limit": self._plan.runtime.time_limit,
            "is_inherited": False,
            "trials": self._tried,
            "options": dataclasses.asdict(best.options),
            "cross_validation": None,
            "blocks": best.blocks,
            "queries": queries_as_text(np.array(queries)),
        }
        return self._devices.broadcast(found)

    def _spare(self) -> float:
        return self._plan.seconds_left - timing.finishing_seconds(self._plan, self._devices)

    def _head_seconds(self) -> float:
        classes = min(len(self._dataset.classes), 500)  # With more, there are fewer queries.
        return self._pace * _USUAL_WORK * (_HEAD_IMAGES + _HEAD_IMAGES_A_CLASS * classes)

    def _seconds(self, options: Options, blocks: int, is_trained: bool) -> tuple[float, float]:
        """For a trial, and for the run that would follow."""
        each, speed = self._pace * work_of(options, blocks), self._speed
        held_out = sum(
            split.records for name, split in self._dataset.splits.items() if name != "train"
        )
        fitted = self._trials.sample.fitted
        passes = options.epochs * _TRAINING * self._exact * (1 + 2 * options.tune)
        trial = each * self._sampled + 2 * self._head_seconds()
        if is_trained:
            trial = each * passes * self._sampled / speed + _COMPILING_SECONDS
        images = self._images - fitted + self._exact * (held_out + FEW_SCORED)
        images += passes * (self._images + held_out / 3)
        fixed = 3 * self._head_seconds() + _COMPILING_SECONDS * bool(passes)
        return trial, each * images / speed + fixed

    def _announce(self, first: Options, changes: list[dict[str, object]]) -> None:
        least, most, options = sum(self._seconds(first, BLOCKS, False)), 0.0, first
        trials = self._seconds(first, BLOCKS, False)[0]
        for change in changes:
            options = dataclasses.replace(options, **change)  # type: ignore[arg-type]
            trial, run = self._seconds(options, BLOCKS, options.epochs != first.epochs)
            trials += trial
            most = max(most, trials + run)
        finishing = timing.finishing_seconds(self._plan, self._devices)
        left = self._plan.seconds_left
        times = (duration(min(finishing + seconds, left)) for seconds in (least, max(least, most)))
        sample = self._trials.sample
        say(
            f"Searching on {sample.fitted:,} training images and {len(sample.held_out):,} held-out "
            f"ones. The run should take about {' to '.join(dict.fromkeys(times))}"
        )
