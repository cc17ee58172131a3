"""What `train --json` prints."""

from shardline.training.audit.summary import AuditSummary
from shardline.training.checkpoints import Row, Speed
from shardline.training.evaluation.metrics import SplitMetrics
from shardline.training.json_object import JsonObject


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
    audit: AuditSummary
    pack: JsonObject  # What `pack --json` prints, from `run`.
    comparison: JsonObject | None  # With the previous run, as in comparison.json.
