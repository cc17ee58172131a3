"""`shardline compare`: two models, image by image, on images that neither was trained on."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from shardline._base.arrays import Array
from shardline._base.console import printable, say
from shardline._base.errors import ShardlineError, UsageError
from shardline._base.escapes import escape, unescape
from shardline._base.progress import Progress
from shardline._dataset import Dataset
from shardline._engine import Outcome
from shardline._model.card import Card, read_card
from shardline._run_folder import RunFolder
from shardline._serving.answers import is_present
from shardline._serving.evaluation.evaluate import scored_images
from shardline._serving.network import load_network
from shardline._storage.folders import open_folder
from shardline._trained_on import TrainedOn, dataset_of
from shardline._training.evaluation.calibration import probabilities
from shardline._training.evaluation.metrics import interval_text
from shardline._training.features.inputs import plain_batches

_FEWEST_IMAGES = 5  # With fewer, no difference could ever show.
_ENOUGH_IMAGES = 100  # With fewer in test, validation is added.
MOST_IMAGES = 50_000
_MOST_LISTED = 1000
_MOST_SHOWN = 10
_CHANCE = 0.05

Classes = frozenset[str]


class Difference(NamedTuple):
    """In accuracy, of the second model over the first."""

    difference: float
    interval: list[float]
    verdict: str


def judge(gained: int, lost: int, images: int) -> Difference:
    """The 95% interval is Agresti and Min's. A verdict also needs the sign test, which is exact."""
    centre = (gained - lost) / (images + 2)
    reach = 1.959964 * math.sqrt(gained + lost + 1 - (gained - lost) * centre) / (images + 2)
    verdict = "unclear"
    if abs(centre) > reach and _chance_of(min(gained, lost), gained + lost) <= _CHANCE:
        verdict = "better" if gained > lost else "worse"
    around = [max(centre - reach, -1), min(centre + reach, 1)]
    return Difference((gained - lost) / images, around, verdict)


def _chance_of(heads: int, tosses: int) -> float:
    """Of so few or fewer, with a fair coin."""
    all_ways = math.lgamma(tosses + 1) - tosses * math.log(2)
    return sum(
        math.exp(all_ways - math.lgamma(k + 1) - math.lgamma(tosses - k + 1))
        for k in range(heads + 1)
    )


def run(description: dict[str, Any]) -> Outcome:
    first, second = unescape(description["a"]), unescape(description["b"])
    with scored_images(description) as given:
        read_card(open_folder(second))
        if not (dataset := given or dataset_of(RunFolder.around(second))):
            raise UsageError(f"the dataset of {second} is gone. Name the images to compare on")
        found = compare(first, second, dataset)
    return Outcome(found, as_text(found))


class _Side(NamedTuple):
    model: str
    card: Card
    memory: TrainedOn
    classes: list[str]  # Those that it had images of.

    @classmethod
    def of(cls, model: str) -> "_Side":
        card = read_card(open_folder(model))
        if not (memory := TrainedOn.of_model(model)):
            raise ShardlineError(
                f"nothing says which images {model} was trained on. That needs its run's "
                "trained-on.bin or, for a model of an earlier release, its dataset"
            )
        return cls(
            model, card, memory, [n for i, n in enumerate(card.classes) if i not in card.untrained]
        )


class _Image(NamedTuple):
    split: str
    record: int
    labels: Classes
    answer: Classes
    is_new_and_right: bool = False  # Its class is one that only this model has.


def compare(first: str, second: str, dataset: Dataset, most: int = MOST_IMAGES) -> dict[str, Any]:
    """Raises if there is nothing to compare these models on."""
    a, b = _Side.of(first), _Side.of(second)
    say(f"Comparing with {first}")
    gone = [name for name in a.classes if name not in b.classes]
    new = [name for name in b.classes if name not in a.classes]
    renamed = {old: name for name, old in b.memory.renamed(new, a.memory, gone).items()}
    shared = frozenset(renamed.get(name, name) for name in a.classes) & frozenset(b.classes)
    if not shared:
        raise ShardlineError("they have no class in common")
    records, seen = _unseen(dataset, most, a, b)
    answers = [_answers(side, dataset, records, renamed, shared) for side in (a, b)]
    pairs = [pair for pair in zip(*answers, strict=True) if pair[1].labels or dataset.multi_label]
    if len(pairs) < _FEWEST_IMAGES:
        raise ShardlineError(
            f"only {len(pairs)} held-out images are new to both models and have a class that both "
            f"know; {seen:,} more were trained on. Hold out at least {_FEWEST_IMAGES}"
        )

    right = np.array([[image.answer == image.labels for image in pair] for pair in pairs])
    gained, lost = (
        int(each.sum()) for each in (right[:, 1] > right[:, 0], right[:, 1] < right[:, 0])
    )
    judged = judge(gained, lost, len(pairs))._asdict()
    # A new class takes a few images from its neighbours, which those that it finds make up for.
    taken = sum(was.answer == was.labels and bool(now.answer - shared) for was, now in pairs)
    excused = min(taken, sum(image.is_new_and_right for image in answers[1]))
    if judged["verdict"] == "worse" != judge(gained, lost - excused, len(pairs)).verdict:
        judged["verdict"] = "unclear"
    classes = _by_class(pairs, dataset.multi_label)
    # A class that is no longer found at all may hardly show in the accuracy.
    unlearnt = [
        row["class"]
        for row in classes
        if not row["now"] and 0.5 ** (row["previous"] * row["count"]) <= _CHANCE / len(classes)
    ]
    changed = [pair for pair, (was, now) in zip(pairs, right, strict=True) if was != now]
    return {
        "previous": escape(str(RunFolder.around(first))),
        "split": " and ".join(records),
        "images": len(pairs),
        "seen": seen,
        "accuracy": dict(zip(("previous", "now"), right.mean(axis=0).tolist(), strict=True)),
        **judged,
        "now_right": gained,
        "now_wrong": lost,
        "changed": _described(changed[:_MOST_LISTED], dataset),
        "measure": "f1" if dataset.multi_label else "recall",
        "worse": sorted(
            (c for c in classes if c["now"] < c["previous"]), key=lambda c: c["now"] - c["previous"]
        ),
        "renamed": {escape(old): escape(name) for old, name in renamed.items()},
        "new": [escape(name) for name in new if name not in renamed.values()],
        "lost": [escape(name) for name in gone if name not in renamed] + unlearnt,
    }


def _unseen(dataset: Dataset, most: int, *sides: _Side) -> tuple[dict[str, Array], int]:
    """The records to compare on, by split, and how many others were trained on."""
    records: dict[str, Array] = {}
    seen = 0
    held_out: list[str] = [s for s in ("test", "validation") if s in dataset.splits]
    for split in held_out or ["train"]:
        if sum(map(len, records.values())) < _ENOUGH_IMAGES:
            known = np.union1d(*(side.memory.seen_in(dataset, [split])[split] for side in sides))
            unseen = np.setdiff1d(np.arange(dataset.splits[split].records), known)
            records[split], seen = unseen[:most], seen + len(known)
    return {split: ids for split, ids in records.items() if len(ids)}, seen


def _answers(
    side: _Side,
    dataset: Dataset,
    records: Mapping[str, Array],
    renamed: Mapping[str, str],
    shared: Classes,
) -> list[_Image]:
    """In the order of the records, and under the classes' new names."""

    def named(ids: Array, names: list[str]) -> Classes:
        return frozenset(renamed.get(names[i], names[i]) for i in ids.tolist())

    card, images = side.card, []
    load = functools.cache(lambda: load_network(open_folder(side.model), card))
    for split, subset in records.items():
        network, batches = load(), plain_batches(dataset, split, subset, card)
        with Progress(f"Scoring {split}", len(batches)) as progress:
            for pixels, truth, _, numbers in progress.counting(batches):
                for logits, label, record in zip(network(pixels), truth, numbers, strict=True):
                    if card.multi_label:
                        present = np.flatnonzero(is_present(probabilities(logits, True), card))
                        answer = named(present, card.classes) & shared
                    else:
                        answer = named(logits.argmax(keepdims=True), card.classes)
                    ids = np.flatnonzero(label) if dataset.multi_label else np.atleast_1d(label)
                    labels = named(ids, dataset.classes)
                    is_found = answer == labels and not labels <= shared
                    images.append(_Image(split, int(record), labels & shared, answer, is_found))
    return sorted(images, key=lambda image: image[:2])


def _by_class(pairs: list[tuple[_Image, _Image]], multi_label: bool) -> list[dict[str, Any]]:
    """Each class's recall, or with several labels its F1."""
    labelled = Counter(name for _, now in pairs for name in now.labels)
    rows: list[dict[str, Any]] = [
        {"class": escape(n), "count": c} for n, c in sorted(labelled.items())
    ]
    for key, images in zip(("previous", "now"), zip(*pairs, strict=True), strict=True):
        given = Counter(name for image in images for name in image.answer)
        found = Counter(name for image in images for name in image.answer & image.labels)
        for row, (name, count) in zip(rows, sorted(labelled.items()), strict=True):
            row[key] = found[name] / ((count + given[name]) / 2 if multi_label else count)
    return rows


def _described(pairs: list[tuple[_Image, _Image]], dataset: Dataset) -> list[dict[str, Any]]:
    def spelt(classes: Classes) -> str:
        return ";".join(sorted(map(escape, classes)))

    rows = []
    for split, group in itertools.groupby(pairs, key=lambda pair: pair[1].split):
        some = list(group)
        stored = dataset.records(split, [now.record for _, now in some])
        rows += [
            {
                "path": escape(record.filename),
                "label": spelt(now.labels),
                "previous": spelt(before.answer),
                "now": spelt(now.answer),
            }
            for (before, now), record in zip(some, stored, strict=True)
        ]
    return rows


def as_lines(comparison: Mapping[str, Any]) -> list[str]:
    def spelt(share: float) -> str:
        return f"{share:.4f} ({interval_text(share, comparison['images'])})"

    accuracy, worse = comparison["accuracy"], comparison["worse"]
    lines = [
        f"Against {comparison['previous']}, on {comparison['images']:,} "
        f"{comparison['split']} images that neither trained on:",
        f"accuracy {spelt(accuracy['previous'])} before, {spelt(accuracy['now'])} now",
    ]
    if "verdict" in comparison:  # Release 0.2.0 gave none.
        low, high = comparison["interval"]
        lines += [
            f"verdict: {comparison['verdict']}. The difference is {comparison['difference']:+.3f} "
            f"(95% interval {low:+.3f} to {high:+.3f})",
            f"{comparison['now_right']:,} became right, and {comparison['now_wrong']:,} wrong",
            *(
                f"changed: {row['path']} is {row['label']}; {row['previous'] or 'nothing'} before, "
                f"{row['now'] or 'nothing'} now"
                for row in comparison["changed"][: _MOST_SHOWN // 2]
            ),
        ]
    lines += [
        f"worse: {c['class']}, {comparison['measure']} {c['previous']:.2f} before, "
        f"{c['now']:.2f} now, of {c['count']:,}"
        for c in worse[:_MOST_SHOWN]
    ]
    if len(worse) > _MOST_SHOWN:
        lines.append(f"and {len(worse) - _MOST_SHOWN:,} more classes")
    renamed = [f"{old} is now {new}" for old, new in comparison["renamed"].items()]
    kinds = {
        "renamed": renamed,
        "new, and not compared": comparison["new"],
        "lost": comparison.get("lost"),
    }
    lines += [f"{kind}: {', '.join(names[:_MOST_SHOWN])}" for kind, names in kinds.items() if names]
    return [printable(line) for line in lines]


def as_text(comparison: Mapping[str, Any]) -> str:
    return "\n  ".join(as_lines(comparison)) + "\n"
