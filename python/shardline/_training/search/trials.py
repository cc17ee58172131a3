"""Tries one recipe on a bounded sample of the training images, and scores it on held-out ones."""

import dataclasses
import math
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from shardline._base.arrays import Array
from shardline._base.products import own_threads
from shardline._base.progress import Progress
from shardline._dataset import Dataset
from shardline._model.dinov2 import weights
from shardline._model.dinov2.on_cpu import Frozen
from shardline._model.sizes import sides
from shardline._trained_on import TrainedOn
from shardline._training.backends.base import Devices
from shardline._training.evaluation import calibration, folds
from shardline._training.evaluation.evaluator import Evaluator
from shardline._training.evaluation.metrics import SplitMetrics, Tally
from shardline._training.features.inputs import plain_batches
from shardline._training.optimization import defaults
from shardline._training.optimization.class_weights import class_weights_for
from shardline._training.plan import Options, Plan
from shardline._training.run.inputs import Inputs
from shardline._training.run.model import Model
from shardline._training.search import attention, record

_MOST_QUERIES = 8
_MOST_FEATURES = 600e6  # Of the whole train split, beyond which there are fewer queries.
_MOST_HEAD_WEIGHTS = 2e6


class Sample(NamedTuple):
    fitted: int  # The first records of train, which are in random order.
    split: str
    held_out: Array  # Records of that split.

    @classmethod
    def of(cls, dataset: Dataset, records: int, most: int) -> "Sample":
        """Where validation is too small to tell by, it holds out a fifth of train's `records`."""
        fitted, held, unseen = min(records, most), most // 4, np.arange(0)
        if validation := dataset.splits.get("validation"):
            seen = TrainedOn.of_dataset(dataset, fitted).seen_in(dataset, ["validation"])
            unseen = np.setdiff1d(np.arange(validation.records), seen["validation"])
            if len(unseen) >= calibration.LEAST_IMAGES:
                return cls(fitted, "validation", unseen[:held])
        held = min(held, max(records // 5, 1))
        rest, last = max(min(fitted, records - held), 1), np.arange(records - held, records)
        if dataset.splits["train"].records > 2 * most:  # Few can have kin in the sample.
            return cls(rest, "train", last)
        units = folds.units_of(dataset)
        apart = last[~np.isin(units[last], units[:rest])]
        if len(unseen) > len(apart):
            return cls(fitted, "validation", unseen)
        return cls(rest, "train", apart if len(apart) else last)


class Trial(NamedTuple):
    options: Options
    blocks: list[int]
    is_trained: bool  # By steps on images. If not, only a head was fitted.
    accuracy: float
    merit: float  # The accuracy with rare classes weighted up or, with several labels, the F1.
    loss: float
    regret: float  # What trials are compared by: the geometric mean of the error and the loss.
    seconds: float
    heads: Sequence[attention.Head] = ()  # For each block. Only the chief has these and the next.
    features: Sequence[Array] = ()  # Of the fitted records.
    # For cross-validation: their tokens, the places of `blocks` among those, and their labels.
    examples: tuple[Array, list[int], Array] | None = None


class Trials:
    def __init__(self, plan: Plan, dataset: Dataset, devices: Devices, sample: Sample) -> None:
        self._plan, self._dataset, self._devices, self.sample = plan, dataset, devices, sample
        self._class_weights = class_weights_for(plan.options, dataset)
        self._will_cross_validate = folds.are_wanted(dataset) and not plan.runtime.time_limit

    def frozen(self, options: Options, readings: Sequence[list[int]]) -> list[Trial]:
        """One for each choice of blocks, from one pass through the backbone. For the chief alone.

        Each block gets a head of its own, and those of a reading add their logits.
        """
        started, sample, threads = time.monotonic(), self.sample, self._plan.runtime.threads
        blocks = sorted({block for reading in readings for block in reading}, reverse=True)
        network = _published(options, blocks, True, threads)
        work = f"Trying {record.recipe_of(options, blocks, False)}"
        images = sample.fitted + len(sample.held_out)

        def answers(split: str, records: Array) -> Iterator[list[Array]]:
            for batch in network.answers(
                plain_batches(self._dataset, split, records, options, threads)
            ):
                yield batch
                progress.advance(len(batch[0]))

        with own_threads(threads) as pool, Progress(work, images, "images") as progress:
            tokens, labels = _gathered(answers("train", np.arange(sample.fitted)), sample.fitted)
            queries = self._queries(tokens.shape[-1])

            def fit(i: int) -> tuple[attention.Head, Array]:
                head = attention.fit(
                    tokens[:, i], labels, self._class_weights, queries, [options.seed, i]
                )
                return head, head.features(tokens[:, i])

            heads, features = zip(*pool.map(fit, range(len(blocks))), strict=True)
            scored = [
                (np.stack([head.logits(some[:, i]) for i, head in enumerate(heads)], axis=1), truth)
                for some, truth, _ in answers(sample.split, sample.held_out)
            ]
        logits, truth = map(np.concatenate, zip(*scored, strict=True))
        trials, seconds = [], (time.monotonic() - started) / len(readings)
        for reading in readings:
            read = [blocks.index(block) for block in reading]
            figures = self._figures(logits[:, read].mean(axis=1), truth)
            own = [heads[i] for i in read], [features[i] for i in read]
            examples = (tokens, read, labels) if self._will_cross_validate else None
            trials.append(Trial(options, reading, False, *figures, seconds, *own, examples))
        return trials

    def cross_validation(self, trial: Trial) -> SplitMetrics | None:
        if not trial.examples or not (parts := folds.folds_of(self._dataset, self.sample.fitted)):
            return None
        (tokens, read, labels), queries = trial.examples, trial.heads[0].queries.shape[1]

        def logits_of(part: tuple[Array, Array]) -> Array:
            rest, held = part
            each = []
            for i in read:
                seed = [trial.options.seed, i]
                head = attention.fit(
                    tokens[rest, i], labels[rest], self._class_weights, queries, seed, True
                )
                each.append(head.logits(tokens[held, i]))
            return np.asarray(np.mean(each, axis=0))

        tally = Tally(self._dataset.classes, self._dataset.multi_label)
        with own_threads(self._plan.runtime.threads) as pool, Progress("Cross-validating"):
            for (_, held), logits in zip(parts, pool.map(logits_of, parts), strict=True):
                tally.add(logits, labels[held], held)
        return tally.to_json()

    def trained(self, options: Options, start: Trial, found: record.Record) -> Trial:
        """DINOv2 goes on from `start`'s head. Every host must call it."""
        started, dataset, devices = time.monotonic(), self._dataset, self._devices
        share = self.sample.fitted / dataset.splits["train"].records
        brief = dataclasses.replace(options, subset=share, flip=False)
        plan = dataclasses.replace(record.applied(self._plan, found), options=brief)
        inputs, is_warm = Inputs(dataset, plan, devices), options.model in weights.BACKBONES
        model = Model(plan, dataset, devices).built
        from shardline._training.run import assembly  # Keras has been loaded by now.
        from shardline._training.run.learner import Learner

        with devices.on_this_machine():
            if is_warm and start.heads:
                _, kernels, biases = zip(*start.heads, strict=True)
                fitted = np.concatenate(kernels) / len(kernels), np.mean(biases, axis=0)
                model.classifier.head_layers()[0].set_weights(fitted)
            classifier = model.to_train(brief)
        steps = options.epochs * inputs.steps_per_epoch
        brief = defaults.settle(brief, defaults.Start(is_warm, is_warm, is_warm), steps, False)
        learner = Learner(assembly.make_step(classifier, brief, dataset, inputs), devices)
        batches = inputs.training(0)
        with Progress(
            f"Trying {record.recipe_of(options, start.blocks, True)}", steps, "steps"
        ) as progress:
            for step in range(0, steps, devices.steps_per_call):
                learner.train(batches, count := min(devices.steps_per_call, steps - step))
                progress.advance(count)
        evaluator = Evaluator(model.classifier, learner.weights, devices)
        answers = evaluator.answers(inputs.chosen(self.sample.split, self.sample.held_out))
        logits, truth, _ = map(np.concatenate, zip(*answers, strict=True))
        figures = self._figures(logits, truth)
        seconds = time.monotonic() - started
        return Trial(options, start.blocks, True, *figures, seconds, start.heads, start.features)

    def _queries(self, width: int) -> int:
        """With the mean's. Each adds to every image's features, and to every class's weights."""
        dataset = self._dataset
        room = min(
            _MOST_FEATURES / dataset.splits["train"].records,
            _MOST_HEAD_WEIGHTS / len(dataset.classes),
        )
        return 1 + int(np.clip(room // (2 * width), 2, _MOST_QUERIES))

    def _figures(self, logits: Array, truth: Array) -> tuple[float, float, float, float]:
        multi_label = self._dataset.multi_label
        if multi_label:
            given = logits > 0
            accuracy = (given == truth).all(axis=1).mean()
            merit = 2 * (given * truth).sum() / max(given.sum() + truth.sum(), 1)
        else:
            right = logits.argmax(axis=1) == truth
            accuracy, merit = right.mean(), np.average(right, weights=self._class_weights[truth])
        loss = calibration.fit(logits, truth, multi_label)[1]
        return float(accuracy), float(merit), loss, math.sqrt((1 - merit + 1 / len(truth)) * loss)


def _published(options: Options, blocks: Sequence[int], rounded: bool, threads: int) -> Frozen:
    published = weights.pretrained(options.model, options.size, blocks)
    return Frozen(published, options.size, blocks, rounded, threads)


def _gathered(answers: Iterator[list[Array]], count: int) -> tuple[Array, Array]:
    """The tokens and the labels of the first `count` records, without holding them twice."""
    whole: list[Array] = []
    for *parts, records in answers:
        whole = whole or [np.empty((count, *each.shape[1:]), each.dtype) for each in parts]
        for array, part in zip(whole, parts, strict=True):
            array[records] = part
    return whole[0], whole[1]


def work_of(options: Options, blocks: int) -> float:
    """Multiplications for one image."""
    if options.model not in weights.BACKBONES:
        return 10_000 * math.prod(sides(options.size))
    tokens = 1 + math.prod(weights.grid_of(options.size))
    width = weights.BACKBONES[options.model].width
    return blocks * tokens * width * (12 * width + 5 * tokens)  # Attention is not in int8.


def token_bytes(options: Options) -> int:
    """What a frozen trial holds for one image: two blocks, in int16."""
    tokens = 1 + math.prod(weights.grid_of(options.size))
    return 4 * tokens * weights.BACKBONES[options.model].width


def pace_of(plan: Plan, dataset: Dataset, rounded: bool) -> float:
    """This CPU's seconds for each of `work_of`."""
    options, threads = plan.options, plan.runtime.threads
    network = _published(options, [4], rounded, threads)
    images, rounds = (16, 3) if plan.runtime.time_limit else (4, 2)  # Or only for an estimate.
    first = np.arange(min(dataset.splits["train"].records, images))
    batches = [*plain_batches(dataset, "train", first, options, threads)]
    seconds = []
    for _ in range(rounds):
        started = time.monotonic()
        count = sum(len(ids) for *_, ids in network.answers(batches))
        seconds.append((time.monotonic() - started) / count)
    return min(seconds) / work_of(options, 4)
