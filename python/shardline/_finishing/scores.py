"""The last stage on the devices: calibrates the weights that will be exported, and scores them."""

import contextlib
import importlib.util
from collections.abc import Mapping

import numpy as np

from shardline._base.console import say
from shardline._base.errors import ShardlineError
from shardline._finishing.result import Review, Scores
from shardline._model import naming
from shardline._trained_on import TrainedOn
from shardline._training.checkpoints import exported_epoch
from shardline._training.evaluation.metrics import SplitMetrics, Tally
from shardline._training.run.learner import misfit
from shardline._training.run.trainer import Trainer

_ENOUGH_TEST_IMAGES = 100
_FEWEST_CROSS_VALIDATED, _MOST_CROSS_VALIDATED = 20, 2000


def score(trainer: Trainer) -> Scores:
    """Every host must call it, and does its share."""
    assert trainer.checkpoint
    dataset, devices, features = trainer.dataset, trainer.devices, trainer.features
    classifier, epoch = trainer.model.classifier, exported_epoch(trainer.header)
    say(f"Evaluating {f'epoch {epoch}' if epoch else 'the fitted head'}")
    # Other hosts offer their own weights, and get the chief's.
    final = trainer.checkpoint.final_weights() or classifier.network.get_weights()
    if (weights := classifier.in_order(final)) is None:
        raise misfit(naming.difference(final, classifier.names))
    is_same_backbone = features.replace_images or not (epoch or devices.has_peers)
    evaluation = trainer.evaluation(
        devices.replicate(weights), features if is_same_backbone else None
    )
    evaluation.calibrate()
    step = epoch * trainer.inputs.steps_per_epoch
    tallies = {
        split: trainer.require_finite(evaluation.score(split), step) for split in dataset.splits
    }
    # Studying the test split's mistakes would spoil it, so validation comes first.
    reviewed = next(
        s for s in ("validation", "test", "train") if s in tallies and tallies[s].has_enough
    )
    return {
        "training": trainer.header,
        "hardware": str(devices),
        "seconds": trainer.seconds,
        "temperature": evaluation.temperature,
        "thresholds": evaluation.thresholds,
        "metrics": {s: _metrics(tally, trainer.inputs.records(s)) for s, tally in tallies.items()},
        "cross_validation": None if epoch else _cross_validation(trainer, tallies),
        "review": _review(reviewed, tallies[reviewed]),
        "audits": trainer.plan.in_series and _can_audit(trainer),
    }


def _metrics(tally: Tally, records: int) -> SplitMetrics:
    metrics = tally.to_json()
    if (tally.with_seen or tally).count < records:
        metrics["sampled_from"] = records
    return metrics


def _cross_validation(trainer: Trainer, tallies: Mapping[str, Tally]) -> SplitMetrics | None:
    """Where few images are held out, and a head is all that was learnt."""
    dataset, count = trainer.dataset, trainer.dataset.splits["train"].records
    is_cheap = count <= _MOST_CROSS_VALIDATED and trainer.features.counts.get("train") == count
    is_needed = "test" not in tallies or tallies["test"].count < _ENOUGH_TEST_IMAGES
    # An earlier run's backbone may have learnt these very images.
    if not (is_cheap and is_needed and trainer.devices.is_chief) or trainer.plan.earlier_model:
        return None
    memory = TrainedOn.stored_in(trainer.folder)
    assert memory
    units, firsts = memory.first_copies(dataset), dict[str, int]()
    with contextlib.suppress(ShardlineError):  # A dataset may be shared without its sources/.
        for record, source in enumerate(dataset._sources("train")):
            if group := source.get("group"):
                units[units == units[record]] = units[firsts.setdefault(group, record)]
    if len(np.unique(units)) < _FEWEST_CROSS_VALIDATED:
        return None
    with trainer.devices.on_this_machine():
        return trainer.features.cross_validate(units, trainer.header["head"]["penalty"]).to_json()


def _review(split: str, tally: Tally) -> Review:
    return {
        "split": split,
        "confusion": [(*pair, count) for pair, count in sorted(tally.confusion.items())],
        "reliability": tally.reliability().T.tolist(),
        "mistakes": [
            (each.record, list(map(int, each.predicted)), float(each.confidence))
            for each in tally.mistakes
        ],
    }


def _can_audit(trainer: Trainer) -> bool:
    """Only if the run has every image's features anyway."""
    records = {name: split.records for name, split in trainer.dataset.splits.items()}
    has_all = trainer.features.counts == records and not trainer.devices.has_peers
    return has_all and bool(importlib.util.find_spec("faiss"))
