"""A new run against the one before, on images that neither trained on."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from shardline._base.arrays import Array
from shardline._base.console import printable, say
from shardline._base.errors import ShardlineError
from shardline._base.escapes import escape
from shardline._base.progress import Progress
from shardline._dataset import Dataset
from shardline._model.card import read_card
from shardline._run_folder import RunFolder, name_of
from shardline._serving.answers import is_present
from shardline._serving.evaluation.evaluate import logits_of
from shardline._training.evaluation.calibration import probabilities

_MOST_IMAGES = 50_000
_MOST_SHOWN = 10
_RECORDS_AT_ONCE = 256
_WITNESSES = 20  # For each class that may have been renamed.


def compare(previous: RunFolder, output: RunFolder, dataset: Dataset) -> dict[str, Any]:
    """Raises if there is nothing to compare on."""
    split = next((name for name in ("test", "validation") if name in dataset.splits), None)
    if not split:
        raise ShardlineError("its dataset has no test or validation split")
    earlier = Dataset(previous.path("dataset"))
    say(f"Comparing with {previous.path('model')}")
    places = _places_in(earlier, dataset, split)
    ids = [i for i in range(dataset.splits[split].records) if places.get(i, ("", 0))[0] != "train"]
    former = _former_names(earlier, dataset, split, places)
    shared = [i for i, name in enumerate(dataset.classes) if name in former]
    if not ids or not shared:
        raise ShardlineError(
            f"it trained on all the {split} images" if shared else "they share no class"
        )

    subset = ids[:_MOST_IMAGES]
    before = _counts(
        previous, dataset, split, subset, {i: former[dataset.classes[i]] for i in shared}
    )
    now = _counts(output, dataset, split, subset, {i: dataset.classes[i] for i in shared})
    if not now.images:
        raise ShardlineError(f"no {split} image that is new to both has a class that both know")
    classes: list[dict[str, Any]] = [
        {
            "class": escape(dataset.classes[i]),
            "count": int(count),
            "previous": float(old),
            "now": float(new),
        }
        for i, count, old, new in zip(shared, now.labelled, before.scores, now.scores, strict=True)
        if count
    ]
    return {
        "previous": escape(str(previous)),
        "split": split,
        "images": now.images,
        "accuracy": {"previous": before.right / now.images, "now": now.right / now.images},
        "measure": "f1" if dataset.multi_label else "recall",
        "worse": sorted(
            (c for c in classes if c["now"] < c["previous"]), key=lambda c: c["now"] - c["previous"]
        ),
        "renamed": {escape(old): escape(new) for new, old in former.items() if old != new},
        "new": [escape(name) for name in dataset.classes if name not in former],
    }


def as_text(comparison: Mapping[str, Any]) -> str:
    accuracy, worse = comparison["accuracy"], comparison["worse"]
    lines = [
        f"Against {comparison['previous']}/{name_of('model')}, on {comparison['images']:,} "
        f"{comparison['split']} images that neither trained on:",
        f"  accuracy {accuracy['previous']:.4f} before, {accuracy['now']:.4f} now",
        *(
            f"  worse: {c['class']}, {comparison['measure']} {c['previous']:.2f} before, "
            f"{c['now']:.2f} now, of {c['count']:,}"
            for c in worse[:_MOST_SHOWN]
        ),
    ]
    if len(worse) > _MOST_SHOWN:
        lines.append(f"  and {len(worse) - _MOST_SHOWN:,} more, in comparison.json")
    if not worse:
        lines.append("  no class got worse")
    lines += [
        f"  renamed: {old} is now {new}"
        for old, new in list(comparison["renamed"].items())[:_MOST_SHOWN]
    ]
    if comparison["new"]:
        lines.append(f"  new, and not compared: {', '.join(comparison['new'][:_MOST_SHOWN])}")
    return "\n".join(map(printable, lines)) + "\n"


def _identities(source: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    """An image that moved to another folder keeps its size, and its name or its version."""
    yield "path", source["path"]
    yield "name", source["path"].rpartition("/")[2], source["size"]
    yield "version", source["version"], source["size"]


def _places_in(earlier: Dataset, dataset: Dataset, split: str) -> dict[int, tuple[str, int]]:
    """For the split's records that were in the earlier dataset: their split and id there."""
    wanted = defaultdict(list)
    for i, source in enumerate(dataset._sources(split)):
        for identity in _identities(source):
            wanted[identity].append(i)
    places: dict[int, tuple[str, int]] = {}
    for name in sorted(earlier.splits, key=lambda name: name == "train"):  # Any doubt means train.
        for j, source in enumerate(earlier._sources(name)):
            for identity in _identities(source):
                places |= dict.fromkeys(wanted.get(identity, ()), (name, j))
    return places


def _former_names(
    earlier: Dataset, dataset: Dataset, split: str, places: dict[int, tuple[str, int]]
) -> dict[str, str]:
    """A new class is a renamed one if most of its images had one label, which is gone."""
    former = {name: name for name in set(dataset.classes) & set(earlier.classes)}
    gone = set(earlier.classes) - former.keys()
    if not gone or len(former) == len(dataset.classes):
        return former
    votes: dict[str, list[str]] = defaultdict(list)
    common, starts = list(places), range(0, len(places), _RECORDS_AT_ONCE)
    with Progress("Looking for renamed classes", len(starts)) as progress:
        for start in progress.counting(starts):
            ids = common[start : start + _RECORDS_AT_ONCE]
            for i, record in zip(ids, dataset.records(split, ids), strict=True):
                for name in (dataset.classes[label] for label in record.labels):
                    if name not in former and len(votes[name]) < _WITNESSES:
                        (old,) = earlier.records(places[i][0], [places[i][1]])
                        had = (earlier.classes[j] for j in old.labels)
                        votes[name] += [each for each in had if each in gone] or [""]
    for name, names in votes.items():
        likeliest, count = Counter(names).most_common(1)[0]
        if likeliest and 2 * count > len(names):
            former[name] = likeliest
    return former


class _Counts(NamedTuple):
    images: int
    right: int
    labelled: Array  # By class.
    scores: Array


def _counts(
    run: RunFolder, dataset: Dataset, split: str, ids: list[int], names: dict[int, str]
) -> _Counts:
    """`names` has the model's name for each of the dataset's classes that counts."""
    from shardline._model.graph import saved_model

    folder = run.folder("model")
    card = read_card(folder)
    model_ids = {name: i for i, name in enumerate(card.classes)}
    ours = np.array(list(names))
    theirs = np.array([model_ids.get(name, -1) for name in names.values()])
    if (theirs < 0).any():
        raise ShardlineError(f"the model in {folder} was not trained on the dataset beside it")
    images = right = 0
    labelled, predicted, found = np.zeros((3, len(names)), np.int64)
    with logits_of(saved_model.load(folder), card, dataset, split, subset=ids) as answers:
        for logits, labels, _ in answers:
            truth = labels[:, ours] > 0 if dataset.multi_label else labels[:, None] == ours
            if card.multi_label:
                answer = is_present(probabilities(logits, multi_label=True), card)[:, theirs]
            else:
                answer = logits.argmax(axis=1)[:, None] == theirs
            counted = truth.any(axis=1) | dataset.multi_label
            truth, answer = truth[counted], answer[counted]
            images, right = images + len(truth), right + int((truth == answer).all(axis=1).sum())
            labelled += truth.sum(axis=0)
            predicted += answer.sum(axis=0)
            found += (truth & answer).sum(axis=0)
    either = (labelled + predicted) / 2 if dataset.multi_label else labelled
    return _Counts(images, right, labelled, found / np.maximum(either, 0.5))
