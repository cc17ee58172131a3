"""The backbone's features of a run's images, and the head that is fitted to them."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from shardline._base.arrays import Array, Tensor
from shardline._base.console import say
from shardline._base.escapes import unescape
from shardline._dataset import Dataset
from shardline._model.dinov2.network import VERSION
from shardline._model.dinov2.weights import BACKBONES, BLOCKS, HEAD_BIAS, HEAD_KERNEL
from shardline._run_folder import RunFolder
from shardline._storage.folders import open_folder
from shardline._training.backends.base import Devices
from shardline._training.checkpoints import Row
from shardline._training.evaluation import calibration
from shardline._training.evaluation.evaluator import Evaluator
from shardline._training.evaluation.metrics import Tally
from shardline._training.features import extraction, regression, tasks
from shardline._training.features.extraction import Extracted
from shardline._training.features.inputs import plain_batches
from shardline._training.features.store import Store
from shardline._training.features.table import Leading, Rows, Table, answers_of, chosen
from shardline._training.optimization.class_weights import class_weights_for
from shardline._training.plan import Options, Plan
from shardline._training.run.inputs import Inputs
from shardline._training.run.model import Model

# A head that fine-tuning only starts from is fitted to a sample of the images.
_LEAST_SAMPLE = 20_000
_SAMPLE_PER_CLASS = 30
_KEPT_SAMPLES = 5
_HURRIED_SECONDS = 90


class Head(NamedTuple):
    kernel: str  # Names among the model's weights.
    bias: str
    probe: Array  # See `Store`.


class Features:
    """They are read or computed when a stage first needs them, so every host must ask at once."""

    def __init__(
        self,
        plan: Plan,
        model: Model,
        dataset: Dataset,
        inputs: Inputs,
        devices: Devices,
        known: Array | None = None,
    ) -> None:
        """A search may have left `known` the rounded features of the first training records."""
        self._plan, self.model, self._dataset = plan, model, dataset
        self._options, self._inputs, self._devices = plan.options, inputs, devices
        # DINOv2 runs in ONNX Runtime on a lone CPU. A head is then fitted to features that are
        # rounded by int8, and every score is from exact ones.
        self.are_rounded = (
            plan.options.model in BACKBONES and devices.kind == "CPU" and devices.hosts == 1
        )
        self._known = known if self.are_rounded else None
        self.computing = functools.cache(self._make_computing)

    @classmethod
    def of(cls, plan: Plan, dataset: Dataset, devices: Devices) -> "Features":
        """For work outside a trainer."""
        model = Model(plan, dataset, devices)
        model.announce()
        return cls(plan, model, dataset, Inputs(dataset, plan, devices), devices)

    @functools.cached_property
    def head(self) -> Head | None:
        """Nothing if the run has no use for features, or the model has none."""
        is_pretrained = self.model.weights_from == "pretrained"
        if not (is_pretrained or _sees_the_same_pixels(self._options)) or self._devices.remote:
            return None
        if self._options.model in BACKBONES:  # Its code is ours, and needs no probing.
            return Head(HEAD_KERNEL, HEAD_BIAS, np.zeros_like(self._weights[HEAD_KERNEL][:, 0]))
        if not (found := self.model.linear_head):
            return None
        names = found.classifier.names
        return Head(names[found.kernel], names[found.bias], found.probe)

    @functools.cached_property
    def _weights(self) -> dict[str, Array]:
        return self.model.weights()

    @property
    def are_embeddings(self) -> bool:
        """As the exported model gives them. A head that is a convolution reads more than those."""
        return self.head is not None and self._weights[self.head.kernel].ndim == 2

    @property
    def replace_images(self) -> bool:
        """Whether they stand for the images throughout. Only the chief holds them."""
        is_fixed = _sees_the_same_pixels(self._options)
        return is_fixed and not self._devices.has_peers and self.head is not None

    @functools.cached_property
    def counts(self) -> dict[str, int]:
        """Of each split's first records."""
        inputs = self._inputs
        if not self.head:
            return {}
        counts = {split: inputs.scored(split) for split in self._dataset.splits}
        allowed = inputs.allowance.most_fitted + (0 if self._known is None else len(self._known))
        steps_on_them = self.replace_images and self._options.epochs
        counts["train"] = int(min(inputs.records("train"), math.inf if steps_on_them else allowed))
        if self.replace_images:
            return counts
        counts.pop("test", None)
        if self._options.head_only:
            return counts
        classes = len(self._dataset.classes)
        sample = max(_LEAST_SAMPLE, _SAMPLE_PER_CLASS * classes)
        most = {"train": sample, "validation": calibration.sample_size(classes)}
        if self._options.keep_head:  # It may be exported, and is validated as the epochs are.
            most = {"train": _KEPT_SAMPLES * sample}
        return {split: min(count, most.get(split, count)) for split, count in counts.items()}

    @functools.cached_property
    def tables(self) -> dict[str, Table]:
        """Only the chief has any."""
        counts = dict(self.counts)
        if not self.are_rounded:
            return self.extract(counts).tables
        tables = self.extract({"train": counts.pop("train")}, rounded=True).tables
        return tables | (self.extract(counts).tables if counts else {})

    @property
    def plain_tables(self) -> dict[str, Rows]:
        """Without what the queries pooled, since they have learnt the training labels."""
        backbone = BACKBONES.get(self._options.model)
        return {
            split: Leading(table, 2 * backbone.width) if backbone else table
            for split, table in self.tables.items()
        }

    def extract(
        self, counts: Mapping[str, int], rounded: bool = False, cache: str = ""
    ) -> Extracted:
        assert self.head
        runtime, options = self._plan.runtime, self._options
        cache = cache or unescape(runtime.features) or RunFolder(self._plan.output).path("features")
        settings = [options.size, options.eval_crop, *["int8"] * rounded]
        settings += [VERSION] * (options.model in BACKBONES)
        folder = open_folder(cache, runtime.outage)
        store = Store(folder, settings, self._backbone_weights(), self.head.probe)

        def compute(split: str, records: Array) -> Iterator[list[Array]]:
            return self.computing(rounded=rounded)(split, records)

        known = self._known if rounded else None
        elsewhere = None
        if workers := self._plan.workers if self.are_rounded else None:
            network = tasks.Network(options, self.model.card.blocks or [BLOCKS], rounded)
            elsewhere = functools.partial(
                tasks.share_out, workers, self._dataset, store, self._weights, network
            )
        return extraction.extract(
            self._dataset, counts, store, compute, self._devices, known, elsewhere
        )

    def _backbone_weights(self) -> list[Array]:
        assert self.head
        names = [name for name in self._weights if name not in self.head[:2]]
        if self._options.model in BACKBONES:  # Its positions are resized, and vary with the CPU.
            names = sorted(set(names) - {"patches/bias"})
        return [self._weights[name] for name in names]

    def _make_computing(self, rounded: bool) -> extraction.Compute:
        model, options, threads = self.model, self._options, self._plan.runtime.threads
        if not self.are_rounded:
            assert model.linear_head
            weights = model.placed(self._weights)
            evaluator = Evaluator(model.linear_head.backbone, weights, self._devices)
            return lambda split, records: evaluator.answers(self._inputs.chosen(split, records))
        from shardline._model.dinov2.on_cpu import Frozen  # Not every machine has ONNX Runtime.

        frozen = Frozen(
            self._weights, options.size, model.card.blocks or [BLOCKS], rounded, threads
        )
        return lambda split, records: frozen.answers(
            plain_batches(self._dataset, split, records, options, threads)
        )

    def fit_head(self) -> tuple[dict[str, Array], Row]:
        """The model's weights with that head, and its figures as epoch 0. For the chief."""
        assert self.head
        validation = None
        if self._inputs.can_validate:
            unseen, table = self._inputs.unseen("validation"), self.tables["validation"]
            validation = chosen(table, unseen[unseen < table.count])
        penalty = self._last_weeks_penalty()
        if not penalty and self._plan.seconds_left < _HURRIED_SECONDS:
            penalty = regression.usual_penalty(len(self.head.probe))
        weights = class_weights_for(self._options, self._dataset)
        fit = regression.fit_head(
            self.tables["train"], validation, weights, self._options.seed, penalty
        )
        fitted = {
            name: value.reshape(self._weights[name].shape).astype(self._weights[name].dtype)
            for name, value in ((self.head.kernel, fit.kernel), (self.head.bias, fit.bias))
        }
        count = self.tables["train"].count
        say(f"Fitted a head to {count:,} images, with a penalty of {fit.penalty:.3g}")
        row = {"epoch": 0, "penalty": fit.penalty}
        for split in ("train", "validation") if validation else ("train",):
            seen = self._inputs.seen.get(split)
            tally = Tally(self._dataset.classes, self._dataset.multi_label, seen=seen)
            table = self.tables[split]
            for block in answers_of(table, fit.kernel, fit.bias, range(table.count)):
                tally.add(*block)
            row |= {f"{split}/{name}": value for name, value in tally.means().items()}
        return self._weights | fitted, dict(sorted(row.items()))

    def _last_weeks_penalty(self) -> float | None:
        """Past the size of its sample, a search would find it again."""
        previous = RunFolder(self._plan.previous) if self._plan.previous else None
        if not (previous and (scores := previous.read_json("scores"))):
            return None
        before, penalty = previous.read_json("options"), scores["training"]["head"].get("penalty")
        is_alike = all(before[key] == getattr(self._options, key) for key in ("model", "size"))
        is_large = (
            min(sum(scores["trained"]), self.tables["train"].count) > 2 * regression.SEARCH_RECORDS
        )
        was_searched = penalty != regression.usual_penalty(self.tables["train"].width)
        return penalty if is_alike and is_large and was_searched else None

    def cross_validate(self, folds: Sequence[tuple[Array, Array]], penalty: float) -> Tally:
        table, tally = self.tables["train"], Tally(self._dataset.classes, self._dataset.multi_label)
        weights = class_weights_for(self._options, self._dataset)
        for rest, held in folds:
            fit = regression.solve(chosen(table, rest), weights, penalty)
            features, labels = chosen(table, held).read(0, len(held))
            tally.add(features @ fit.kernel + fit.bias, labels, held)
        return tally

    def answers(
        self, split: str, count: int, weights: Mapping[str, Tensor]
    ) -> Iterator[list[Array]]:
        """The logits, labels and numbers of the first `count` records, in blocks."""
        assert self.head
        is_rounded = self.are_rounded and split == "train"
        table = (self.extract({split: count}).tables if is_rounded else self.tables)[split]
        kernel = np.asarray(weights[self.head.kernel]).reshape(table.width, -1)
        return answers_of(table, kernel, np.asarray(weights[self.head.bias]), range(count))


def _sees_the_same_pixels(options: Options) -> bool:
    varies = options.mixup or options.cutmix or options.erase or options.train_size
    plain = options.augment == options.policy == options.sample == "none" and not varies
    return options.head_only or (options.freeze_backbone and plain and not options.teacher)
