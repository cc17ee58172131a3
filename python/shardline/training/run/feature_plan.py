"""What a run does with its backbone's features."""

from collections.abc import Iterator, Sequence

import numpy as np

from shardline._base.console import say
from shardline._base.progress import Progress
from shardline.dataset import Dataset
from shardline.errors import UsageError
from shardline.storage.folders import Folder
from shardline.training.arrays import Array
from shardline.training.backends.base import Devices
from shardline.training.checkpoints import Row
from shardline.training.evaluation import calibration
from shardline.training.evaluation.metrics import Tally
from shardline.training.features import extraction, regression
from shardline.training.features.linear_head import LinearHead
from shardline.training.features.table import Table, blocks
from shardline.training.optimization.objective import balanced_weights
from shardline.training.options import Options
from shardline.training.run.assembly import Model
from shardline.training.run.inputs import Inputs

# A head that fine-tuning only starts from is fitted to a sample of the images.
_LEAST_SAMPLE = 20_000
_SAMPLE_PER_CLASS = 30


class FeaturePlan:
    """A pretrained model starts from a fitted head, and a frozen one need not see images again."""

    def __init__(
        self, options: Options, model: Model, dataset: Dataset, hardware: Devices, resumes: bool
    ) -> None:
        self._options, self._dataset, self._hardware = options, dataset, hardware
        self.tables: dict[str, Table] = {}
        if options.head_only and model.weights_from == "none":
            raise UsageError(
                f"{options.model} has no pretrained weights here, so its features mean nothing. "
                "Choose another --model, or train it for some --epochs"
            )
        fits = not resumes and (model.weights_from == "pretrained" or options.head_only)
        replaces_images = _sees_the_same_pixels(options) and not hardware.has_peers
        self.head = None
        if (fits or replaces_images) and not hardware.remote:
            self.head = LinearHead.find(model.classifier, options.size)
        if fits and options.head_only and not self.head:
            raise UsageError(
                "features need the native loader, and a model that ends in Dense(num_classes). "
                "Use --freeze-backbone with --epochs instead"
            )
        self.fits_head = fits and self.head is not None
        self.replaces_images = replaces_images and self.head is not None

    def compute(self, inputs: Inputs, folder: Folder) -> None:
        if not self.head:
            return
        counts = {split: inputs.records(split) for split in self._dataset.splits}
        if not self.replaces_images:
            counts.pop("test", None)
        if not (self.replaces_images or self._options.keep_head or self._options.head_only):
            classes = len(self._dataset.classes)
            most = {
                "train": max(_LEAST_SAMPLE, _SAMPLE_PER_CLASS * classes),
                "validation": calibration.sample_size(classes),
            }
            counts = {split: min(count, most[split]) for split, count in counts.items()}
        self.tables = extraction.extract(
            self._dataset, counts, self.head, self._options, inputs.chosen, self._hardware, folder
        ).tables

    def fit_head(self) -> Row:
        """Puts it in the model, and returns its figures, as those of epoch 0. For the chief."""
        assert self.head
        options, train = self._options, self._dataset.splits["train"]
        weights = None
        if options.class_weights == "balanced" or options.sample != "none":
            weights = balanced_weights(train.class_counts, train.records, self._dataset.multi_label)
            weights = np.sqrt(weights) if options.sample == "sqrt" else weights
        fit = regression.fit_head(
            self.tables["train"], self.tables.get("validation"), weights, options.seed
        )
        self.head.assign(fit.kernel, fit.bias)
        count = self.tables["train"].count
        say(f"Fitted a head to {count:,} images, with a penalty of {fit.penalty:.3g}")
        row = {"epoch": 0, "penalty": fit.penalty}
        for split in self.tables.keys() - {"test"}:
            tally = Tally(self._dataset.classes, self._dataset.multi_label)
            fitted = self.head.classifier.network.get_weights()
            self.fill(tally, split, self.tables[split].count, fitted)
            row |= {f"{split}/{name}": value for name, value in tally.means().items()}
        return dict(sorted(row.items()))

    def fill(self, tally: Tally, split: str, count: int, weights: Sequence[Array]) -> None:
        """Scores the first `count` records from their features."""
        with Progress(f"Scoring {split}", count) as progress:
            for logits, labels, records in self.answers(split, count, weights):
                tally.add(logits, labels, records)
                progress.advance(len(records))

    def answers(self, split: str, count: int, weights: Sequence[Array]) -> Iterator[list[Array]]:
        """The logits, labels and numbers of the first `count` records, in blocks."""
        assert self.head
        table = self.tables[split]
        kernel = weights[self.head.kernel].reshape(table.width, -1)
        for start, stop in blocks(range(count)):
            features, labels = table.read(start, stop)
            yield [features @ kernel + weights[self.head.bias], labels, np.arange(start, stop)]


def _sees_the_same_pixels(options: Options) -> bool:
    varies = options.mixup or options.cutmix or options.erase or options.train_size
    plain = options.augment == options.policy == options.sample == "none" and not varies
    return options.head_only or (options.freeze_backbone and plain)
