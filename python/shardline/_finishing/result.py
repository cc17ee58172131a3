"""What a run's files say of it. This needs no TensorFlow, so repeating a finished run is quick."""

import shlex
from collections.abc import Sequence
from typing import TypedDict, cast

from shardline._base.console import printable
from shardline._base.escapes import escape
from shardline._base.types import JsonObject
from shardline._engine import Outcome
from shardline._finishing import audit
from shardline._model.card import read_card
from shardline._run_folder import RunFolder
from shardline._serving.evaluation import comparison
from shardline._training.checkpoints import Row, Speed, exported_epoch
from shardline._training.evaluation.metrics import SplitMetrics, summary_table
from shardline._training.search.record import Tried

_RARE = 3  # Times fewer images than the mean class has.
_MOST_NAMED = 5


class Review(TypedDict):
    """What the report shows of one split."""

    split: str
    confusion: list[tuple[int, int, int]]  # A label, a prediction, and how often.
    coverage: list[list[float]]  # As `Tally.coverage`.
    reliability: list[list[float]]  # For each tenth of confidence, as `Tally.reliability`.
    mistakes: list[tuple[int, list[int], float]]  # A record, the classes given, the confidence.


class Scores(TypedDict):
    """scores.json, which the hosts leave for the one that finishes the run."""

    training: JsonObject  # The header of the last checkpoint.
    hardware: str
    seconds: float
    temperature: float
    thresholds: list[float]
    landmarks: str
    metrics: dict[str, SplitMetrics]
    cross_validation: SplitMetrics | None  # Of the training images.
    trained: list[int]  # Each class's images.
    review: Review
    audits: bool  # Whether an audit follows.


class _Always(Speed):
    output: str
    model: str
    weights: str  # That it started from: none, pretrained, or an earlier run's folder.
    classes: list[str]
    exported_epoch: int  # 0 for the fitted head.
    temperature: float
    metrics: dict[str, SplitMetrics]  # By split.
    head: Row | None
    history: list[Row]


class TrainResult(_Always, total=False):
    """What `train --json` prints."""

    audit: audit.AuditSummary
    pack: JsonObject  # What `pack --json` prints, from `run`.
    search: list[Tried]
    cross_validation: SplitMetrics
    comparison: JsonObject | None  # With the run that was accepted, as in comparison.json.
    accepted: bool
    refusal: str  # Why not.


def result_of(folder: RunFolder, header: JsonObject) -> TrainResult:
    """`header` is that of its last checkpoint."""
    card, scores = read_card(folder.folder("model")), folder.read_json("scores") or {}
    result: TrainResult = {
        "output": escape(str(folder)),
        "model": card.model,
        "weights": folder.read_json("options")["weights"],
        "hardware": scores.get("hardware", ""),
        "classes": [escape(name) for name in card.classes],
        "exported_epoch": exported_epoch(header),
        "temperature": card.temperature,
        **cast(TrainResult, header["speed"]),
        "metrics": scores.get("metrics") or folder.read_json("metrics"),
        "head": header["head"] or None,
        "history": header["epochs"] or ([header["head"]] if header["head"] else []),
    }
    if found := folder.read_json("audit"):
        result["audit"] = found
    if card.model == (searched := folder.read_json("search") or {}).get("options", {}).get("model"):
        result["search"] = searched["trials"]
    if crossed := scores.get("cross_validation"):
        result["cross_validation"] = crossed
    if folder.has("comparison"):
        result["comparison"] = folder.read_json("comparison")
    return result


def notes_on_classes(result: TrainResult, options: JsonObject, sizes: Sequence[int]) -> list[str]:
    """What the figures over all images hide. `sizes` are the classes', in train."""
    metrics, notes = result["metrics"], []
    tables = [row.get("per_class", {}) for split, row in metrics.items() if split != "train"]
    if crossed := result.get("cross_validation"):
        tables.append(crossed["per_class"])
        notes.append(
            f"Cross-validation on {crossed['count']:,} training images gives an accuracy of "
            "{:.4f} ({:.3f} to {:.3f}).".format(crossed["accuracy"], *crossed["interval"])
        )
    trained = dict(zip(result["classes"], sizes, strict=False))
    usual, missed = sum(sizes) / len(result["classes"]), {}
    for name in filter(trained.get, trained):
        rows = [table[name] for table in tables if table]
        count = sum(row["count"] for row in rows)
        found = round(sum(row["count"] * (row["recall"] or 0) for row in rows))
        # A rare class is named on slighter evidence, since no more is to be had.
        if found < count * (0.75 if _RARE * trained[name] < usual else 0.25):
            missed[name] = f"{name} ({found:,} of {count:,} found; {trained[name]:,} to train on)"
    if missed:
        named = ", ".join([*missed.values()][:_MOST_NAMED])
        more = f" and {len(missed) - _MOST_NAMED:,} more" if len(missed) > _MOST_NAMED else ""
        is_rare = any(_RARE * trained[name] < usual for name in missed)
        advice = "Add images of them"
        if (
            is_rare
            and options.get("class_weights") != "balanced"
            and options.get("sample", "none") == "none"
        ):
            advice += ", or repeat the command with --class-weights balanced --restart"
        notes.append(f"The model misses these classes: {named}{more}. {advice}.")
    return [printable(note) for note in notes]


def with_decision(outcome: Outcome, folder: RunFolder) -> Outcome:
    """For a finished run of a series. It also carries the decision out."""
    found = {"accepted": folder.settle()}
    decision = folder.read_json("decision") or {}
    if decision.get("previous"):
        found["comparison"] = folder.read_json("comparison")
    if found["accepted"]:
        return outcome._replace(json=outcome.json | found)
    refusal = decision.get("refusal") or "another run has been accepted since"
    failure = (
        f"this run is kept, but OUTPUT does not mean it: {refusal}. To take it all the same, run: "
        f"shardline accept {shlex.quote(printable(str(folder)))}"
    )
    return outcome._replace(json=outcome.json | found | {"refusal": refusal}, failure=failure)


def as_text(result: TrainResult, folder: RunFolder) -> str:
    text = summary_table(result["metrics"])
    sizes = (folder.read_json("scores") or {}).get("trained", ())
    notes = notes_on_classes(result, folder.read_json("options"), sizes)
    text += "".join(f"{note}\n" for note in notes)
    if found := result.get("audit"):
        text += f"\n{audit.sentence(found)}\n"
        if found["leaks"] or found["mislabelled"]:
            text += f"To see them, open {printable(folder.path('audit_page'))}\n"
    if compared := result.get("comparison"):
        text += f"\n{comparison.as_text(compared)}"
    model, report = printable(folder.path("model")), printable(folder.path("report"))
    return f"{text}\nModel: {model}\nReport: {report}\n"
