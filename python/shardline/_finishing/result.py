"""What a run's files say of it. This needs no TensorFlow, so repeating a finished run is quick."""

from typing import TypedDict, cast

from shardline._base.console import printable
from shardline._base.escapes import escape
from shardline._base.types import JsonObject
from shardline._finishing import audit, comparison
from shardline._model.card import read_card
from shardline._run_folder import RunFolder
from shardline._training.checkpoints import Row, Speed, exported_epoch
from shardline._training.evaluation.metrics import SplitMetrics, summary_table


class Review(TypedDict):
    """What the report shows of one split."""

    split: str
    confusion: list[tuple[int, int, int]]  # A label, a prediction, and how often.
    reliability: list[list[float]]  # For each tenth of confidence, as `Tally.reliability`.
    mistakes: list[tuple[int, list[int], float]]  # A record, the classes given, the confidence.


class Scores(TypedDict):
    """scores.json, which the hosts leave for the one that finishes the run."""

    training: JsonObject  # The header of the last checkpoint.
    hardware: str
    seconds: float
    temperature: float
    thresholds: list[float]
    metrics: dict[str, SplitMetrics]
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
    comparison: JsonObject | None  # With the previous run, as in comparison.json.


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
    return result


def as_text(result: TrainResult, folder: RunFolder) -> str:
    text = summary_table(result["metrics"])
    if found := result.get("audit"):
        text += f"\n{audit.sentence(found)}\n"
        if found["leaks"] or found["mislabelled"]:
            text += f"To see them, open {printable(folder.path('audit_page'))}\n"
    if compared := result.get("comparison"):
        text += f"\n{comparison.as_text(compared)}"
    model, report = printable(folder.path("model")), printable(folder.path("report"))
    return f"{text}\nModel: {model}\nReport: {report}\n"
