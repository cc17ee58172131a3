"""The backbone's features of a run's images, and the head that is fitted to them."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from shardline._base.arrays import Array, Tensor
from shardline._base.console import say
from shardline._base.escapes import unescape
from shardline._base.progress import Progress
from shardline._dataset import Dataset
from shardline._run_folder import RunFolder
from shardline._storage.folders import open_folder
from shardline._training.backends.base import Devices
from shardline._training.checkpoints import Row
from shardline._training.evaluation import calibration
from shardline._training.evaluation.metrics import Tally
from shardline._training.features import extraction, regression
from shardline._training.features.linear_head import LinearHead
from shardline._training.features.table import Table, blocks, chosen
from shardline._training.optimization.objective import balanced_weights
from shardline._training.plan import Options, Plan
from shardline._training.run.assembly import Model
from shardline._training.run.inputs import Inputs

# A head that fine-tuning only starts from is fitted to a sample of the images.
_LEAST_SAMPLE = 20_000
_SAMPLE_PER_CLASS = 30
_FOLDS = 5


class Features:
    """They are read or computed when a stage first needs them, so every host must ask at once."""

    def __init__(
        self, plan: Plan, model: Model, dataset: Dataset, inputs: Inputs, devices: Devices
    ) -> None:
        self._plan, self._model, self._dataset = plan, model, dataset
        self._options, self._inputs, self._devices = plan.options, inputs, devices

    @functools.cached_property
    def head(self) -> LinearHead | None:
        """Nothing if the run has no use for features, or the model has none."""
        is_pretrained = self._model.weights_from == "pretrained"
        if not (is_pretrained or _sees_the_same_pixels(self._options)) or self._devices.remote:
            return None
        return LinearHead.find(self._model.classifier, self._options.size)

    @property
    def replace_images(self) -> bool:
        """Whether they stand for the images throughout. Only the chief holds them."""
        is_fixed = _sees_the_same_pixels(self._options)
        return is_fixed and not self._devices.has_peers and self.head is not None

    @functools.cached_property
    def counts(self) -> dict[str, int]:
        """Of each split's first records."""
        counts = {split: self._inputs.records(split) for split in self._dataset.splits if self.head}
        if self.replace_images:
            return counts
        counts.pop("test", None)
        if self._options.keep_head or self._options.head_only:
            return counts
        classes = len(self._dataset.classes)
        most = {
            "train": max(_LEAST_SAMPLE, _SAMPLE_PER_CLASS * classes),
            "validation": calibration.sample_size(classes),
        }
        return {split: min(count, most[split]) for split, count in counts.items()}

    @functools.cached_property
    def tables(self) -> dict[str, Table]:
        assert self.head
        runtime = self._plan.runtime
        cache = unescape(runtime.features) or RunFolder(self._plan.output).path("features")
        folder = open_folder(cache, runtime.outage)
        read = self._inputs.chosen
        return extraction.extract(
            self._dataset, self.counts, self.head, self._options, read, self._devices, folder
        ).tables

    def fit_head(self) -> Row:
        """Puts it in the model, and returns its figures, as those of epoch 0. For the chief."""
        assert self.head
        validation = None
        if self._inputs.can_validate:
            unseen, table = self._inputs.unseen("validation"), self.tables["validation"]
            validation = chosen(table, unseen[unseen < table.count])
        fit = regression.fit_head(
            self.tables["train"], validation, self._class_weights(), self._options.seed
        )
        self.head.assign(fit.kernel, fit.bias)
        count = self.tables["train"].count
        say(f"Fitted a head to {count:,} images, with a penalty of {fit.penalty:.3g}")
        row = {"epoch": 0, "penalty": fit.penalty}
        for split in ("train", "validation") if validation else ("train",):
            seen = self._inputs.seen.get(split)
            tally = Tally(self._dataset.classes, self._dataset.multi_label, seen=seen)
            fitted = self.head.classifier.network.get_weights()
            self.fill(tally, split, self.tables[split].count, fitted)
            row |= {f"{split}/{name}": value for name, value in tally.means().items()}
        return dict(sorted(row.items()))

    def cross_validate(self, units: Array, penalty: float) -> Tally:
        """Scores each training image by a head that saw none with its number in `units`."""
        table, tally = self.tables["train"], Tally(self._dataset.classes, self._dataset.multi_label)
        folds = np.unique(units, return_inverse=True)[1] % _FOLDS
        for fold in np.unique(folds):
            held, rest = np.flatnonzero(folds == fold), chosen(table, np.flatnonzero(folds != fold))
            fit = regression.solve(rest, self._class_weights(), penalty)
            features, labels = chosen(table, held).read(0, len(held))
            tally.add(features @ fit.kernel + fit.bias, labels, held)
        return tally

    def _class_weights(self) -> Array | None:
        options, train = self._options, self._dataset.splits["train"]
        if options.class_weights != "balanced" and options.sample == "none":
            return None
        weights = balanced_weights(train.class_counts, train.records, self._dataset.multi_label)
        return np.sqrt(weights) if options.sample == "sqrt" else weights

    def fill(self, tally: Tally, split: str, count: int, weights: Sequence[Tensor]) -> None:
        """Scores the first `count` records from their features."""
        answers = self.answers(split, count, weights)
        with self._devices.on_this_machine(), Progress(f"Scoring {split}", count) as progress:
            for logits, labels, records in answers:
                tally.add(logits, labels, records)
                progress.advance(len(records))

    def answers(self, split: str, count: int, weights: Sequence[Tensor]) -> Iterator[list[Array]]:
        """The logits, labels and numbers of the first `count` records, in blocks."""
        assert self.head
        table = self.tables[split]
        kernel = np.asarray(weights[self.head.kernel]).reshape(table.width, -1)
        bias = np.asarray(weights[self.head.bias])
        parts = ((table.read(*block), np.arange(*block)) for block in blocks(range(count)))
        return ([features @ kernel + bias, labels, ids] for (features, labels), ids in parts)


def _sees_the_same_pixels(options: Options) -> bool:
    varies = options.mixup or options.cutmix or options.erase or options.train_size
    plain = options.augment == options.policy == options.sample == "none" and not varies
    return options.head_only or (options.freeze_backbone and plain)
