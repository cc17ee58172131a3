"""The last stage on the devices: calibrates the weights that will be exported, and scores them."""

import functools
import importlib.util
from collections.abc import Mapping
from typing import cast

from shardline._base.arrays import Array
from shardline._base.console import say
from shardline._base.progress import Progress
from shardline._finishing.result import Review, Scores
from shardline._model import landmarks
from shardline._model.landmarks import Landmarks
from shardline._trained_on import TrainedOn
from shardline._training.checkpoints import exported_epoch
from shardline._training.evaluation import folds
from shardline._training.evaluation.metrics import SplitMetrics, Tally
from shardline._training.run.evaluation import Evaluation
from shardline._training.run.trainer import Trainer

_MOST_AUDITED = 100_000  # Each takes 2 kB and 2 ms, again in every week's run.


def score(trainer: Trainer) -> Scores:
    """Every host must call it, and does its share."""
    assert trainer.checkpoint
    dataset, devices, features = trainer.dataset, trainer.devices, trainer.features
    model, epoch = trainer.model, exported_epoch(trainer.header)
    say(f"Evaluating {f'epoch {epoch}' if epoch else 'the fitted head'}")
    # Other hosts offer their own weights, and get the chief's.
    weights = model.named(trainer.checkpoint.final_weights() or model.weights())
    is_same_backbone = features.replace_images or not (epoch or devices.has_peers)
    evaluation = Evaluation(
        dataset,
        trainer.inputs,
        lambda: model.evaluator(weights),
        lambda: weights,
        features if is_same_backbone else None,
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
        "landmarks": _landmarks(trainer, evaluation, weights),
        "metrics": {s: _metrics(tally, trainer.inputs.records(s)) for s, tally in tallies.items()},
        "cross_validation": None if epoch else _cross_validation(trainer),
        "trained": list(dataset.splits["train"].class_counts),
        "review": _review(reviewed, tallies[reviewed]),
        "audits": trainer.plan.in_series and _can_audit(trainer),
    }


def _landmarks(trainer: Trainer, evaluation: Evaluation, weights: Mapping[str, Array]) -> str:
    inputs, embedder = trainer.inputs, functools.cache(lambda: trainer.model.embedder(weights))
    most = int(min(landmarks.MOST_IMAGES, inputs.allowance.most_scored))
    with Progress("Noting what the images look like", 2) as progress:
        train = evaluation.embeddings("train", min(most, inputs.records("train")), embedder)
        progress.advance()
        held_out = train[:0]
        if "validation" in trainer.dataset.splits:
            count = min(landmarks.MOST_IMAGES // 3, inputs.scored("validation"))
            held_out = evaluation.embeddings("validation", count, embedder)
            unseen = inputs.unseen("validation")
            held_out = held_out[unseen[unseen < len(held_out)]]
        progress.advance()
        return Landmarks.fit(train, held_out).to_text() if trainer.devices.is_chief else ""


def _metrics(tally: Tally, records: int) -> SplitMetrics:
    metrics = tally.to_json()
    if (tally.with_seen or tally).count < records:
        metrics["sampled_from"] = records
    return metrics


def _cross_validation(trainer: Trainer) -> SplitMetrics | None:
    """For a run in which a head is all that was learnt."""
    plan, dataset, count = trainer.plan, trainer.dataset, trainer.features.counts.get("train")
    if plan.found:  # The search's queries have learnt every label, so it has done this itself.
        return cast(SplitMetrics | None, plan.found["cross_validation"])
    # An earlier run's backbone may have learnt these very images.
    is_possible = trainer.devices.is_chief and not plan.earlier_model
    if not (count and is_possible and folds.are_wanted(dataset)) or plan.runtime.time_limit:
        return None
    parts = folds.folds_of(dataset, count, TrainedOn.stored_in(trainer.folder))
    penalty = trainer.header["head"]["penalty"]
    return trainer.features.cross_validate(parts, penalty).to_json() if parts else None


def _review(split: str, tally: Tally) -> Review:
    return {
        "split": split,
        "confusion": [(*pair, count) for pair, count in sorted(tally.confusion.items())],
        "coverage": tally.coverage(),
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
    if has_all and sum(records.values()) > _MOST_AUDITED:
        say(f"Over {_MOST_AUDITED:,} images are not audited. `shardline audit --deep` does that")
        return False
    return (
        has_all and not trainer.plan.runtime.time_limit and bool(importlib.util.find_spec("faiss"))
    )
