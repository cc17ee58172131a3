"""A dataset's splits as distributed inputs."""

import functools
import math
import os
from collections.abc import Iterable, Iterator

import numpy as np

from shardline._base.arrays import Array
from shardline._base.console import say
from shardline._base.errors import UsageError
from shardline._dataset import Dataset
from shardline._model.sizes import as_flag, image_shape, sides
from shardline._training.backends.base import Devices, Source
from shardline._training.checkpoints import Order
from shardline._training.evaluation.metrics import are_enough
from shardline._training.features.inputs import training_batches
from shardline._training.features.table import Table
from shardline._training.plan import Options, Plan
from shardline._training.timing import Allowance
from shardline.loading import Batch, allows_elastic

MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
FEW_SCORED = 32
_MOST_SCORED = 50_000
_NOISY_DEVICE_BATCH = 16
_ELASTIC: Order = {"order": "elastic", "engine": "native"}  # The same on any number of hosts.


class Inputs:
    def __init__(
        self, dataset: Dataset, plan: Plan, hardware: Devices, checks_memory: bool = True
    ) -> None:
        batch_size, replicas = plan.options.batch_size, hardware.replicas
        if batch_size % replicas:
            raise UsageError(
                f"--batch-size {batch_size} cannot be divided among {replicas} devices. "
                f"Try {batch_size + -batch_size % replicas}"
            )
        if replicas > 1 and batch_size < _NOISY_DEVICE_BATCH * replicas and plan.options.epochs:
            say(
                f"warning: each device gets {batch_size / replicas:g} images a step. Under "
                f"{_NOISY_DEVICE_BATCH}, it is poorly used and batch normalisation loses accuracy. "
                f"Try --batch-size {2 * _NOISY_DEVICE_BATCH * replicas}"
            )
        if checks_memory:
            check_memory(plan.options, hardware)
        self._dataset = dataset
        self._plan = plan
        self._hardware = hardware
        self._evaluation: dict[str, Iterable[Batch]] = {}
        self._step_size = batch_size * plan.options.accumulate
        self._table: Table | None = None
        self.seen: dict[str, Array] = {}  # Of each held-out split: the copies of training images.
        self.allowance = Allowance()
        self.lessons: Source | None = None  # In place of the dataset, for training.
        # Exact answers for all of train would take longer than all else.
        self.scores_few = False
        self.choose_order(None)

    @functools.cached_property
    def steps_per_epoch(self) -> int:
        hosts, options = self._hardware.hosts, self._plan.options
        steps = self._dataset.steps("train", self._step_size // hosts, hosts, subset=options.subset)
        return 2 * steps if options.pile else steps

    def records(self, split: str) -> int:
        """How many the run uses. --subset applies to the train split alone."""
        subset = self._plan.options.subset if split == "train" else 1.0
        return self._dataset.steps(split, 1, subset=subset)

    def scored(self, split: str) -> int:
        """How many an evaluation covers. They are the first, as records lie in random order."""
        limit = self._plan.runtime.score_train if split == "train" else 0
        if limit is None:
            limit = FEW_SCORED if self.scores_few else _MOST_SCORED
        return int(min(self.records(split), limit or math.inf, self.allowance.most_scored))

    def unseen(self, split: str) -> Array:
        return np.setdiff1d(np.arange(self.scored(split)), self.seen.get(split, ()))

    @property
    def can_validate(self) -> bool:
        seen = len(self.seen.get("validation", ()))
        return "validation" in self._dataset.splits and are_enough(
            self.scored("validation") - seen, seen
        )

    def choose_order(self, saved: Order | None) -> None:
        """A run keeps the order of its checkpoint where it can, and else prefers the elastic."""
        hosts, engine = self._hardware.hosts, self._hardware.engine
        static: Order = {"hosts": hosts, "engine": engine}
        can_be_elastic = engine == "native" and allows_elastic(self._step_size, hosts)
        self.order: Order = _ELASTIC if can_be_elastic and saved != static else static

    def train_on_features(self, table: Table) -> None:
        self._table, self.order = table, {"order": "features"}

    def training(self, start_step: int, mirrors: bool = True) -> Iterator[Batch]:
        """An endless iterator."""
        options = self._plan.options
        if self._table:
            return training_batches(
                self._table, self._step_size, options.seed, start_step, self._hardware
            )
        return iter(
            self._distribute(
                "train",
                self._step_size,
                size=sides(options.train_size or options.size),
                training=True,
                augment=options.augment,
                flip=options.flip and mirrors,
                policy=options.policy,
                erase=options.erase,
                sample=None if options.sample == "none" else options.sample,
                order="elastic" if self.order == _ELASTIC else "static",
                subset=options.subset,
                seed=options.seed,
                epochs=None,
                start_step=start_step,
            )
        )

    def evaluation(self, split: str) -> Iterable[Batch]:
        """One pass each time it is iterated."""
        if split not in self._evaluation:
            self._evaluation[split] = self.first(split, self.scored(split))
        return self._evaluation[split]

    def first(self, split: str, count: int) -> Iterable[Batch]:
        return self._one_pass(split, subset=count / self._dataset.splits[split].records)

    def chosen(self, split: str, records: Array) -> Iterable[Batch]:
        """One pass over these, which are in ascending order."""
        everything = len(records) == self._dataset.splits[split].records
        return self._one_pass(split, subset=None if everything else records, engine="native")

    def _one_pass(self, split: str, **arguments: object) -> Iterable[Batch]:
        batch_size = self._plan.options.batch_size
        return self._distribute(split, batch_size, training=False, epochs=1, **arguments)

    def _distribute(self, split: str, batch_size: int, **arguments: object) -> Iterable[Batch]:
        options = self._plan.options
        usual = {
            "split": split,
            "epoch": 0,
            "pad": True,
            "engine": self._hardware.engine,
            "size": sides(options.size),
            "eval_crop": options.eval_crop,
            "threads": self._plan.runtime.threads or None,
        }
        source = self.lessons if self.lessons and arguments["training"] else self._dataset
        return self._hardware.distribute(source, batch_size, **(usual | arguments))


def check_memory(options: Options, hardware: Devices) -> None:
    """Refuses a batch whose pixels alone, before any layer has run, overfill this machine."""
    queued_batches, float_copy = 3, 4 if hardware.kind == "CPU" else 0
    per_image = math.prod(image_shape(options.size)) * (
        queued_batches * options.accumulate + float_copy
    )
    needed = options.batch_size // hardware.hosts * per_image
    if needed > MEMORY and not hardware.remote:
        raise UsageError(
            f"--batch-size {options.batch_size} at {as_flag(options.size)} px needs over "
            f"{needed / 1e9:,.0f} GB of memory, and this machine has {MEMORY / 1e9:,.0f} GB. "
            "Lower --batch-size or --size; 32 to 256 images a device is usual"
        )
