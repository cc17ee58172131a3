"""A run's OUTPUT: where each thing lies, and the order in which the chief writes them."""

import dataclasses
import json
import os
from collections.abc import Sequence

from shardline._base.escapes import escape, unescape
from shardline._base.progress import Progress
from shardline.dataset import Dataset
from shardline.errors import ShardlineError
from shardline.storage.folders import Folder, open_folder
from shardline.storage.lock import Lock
from shardline.storage.outage import Outage
from shardline.training.arrays import Array
from shardline.training.checkpoints import Checkpoints, Speed
from shardline.training.evaluation.metrics import Tally
from shardline.training.model.card import Card, holds_model
from shardline.training.options import Job, Options
from shardline.training.reporting.result import TrainResult
from shardline.training.run.assembly import Model
from shardline.training.startup import in_tensorflow, loaded_backend

_ABOUT_THE_MODEL = ("metrics.json", "report.html", "comparison.json")


class Output:
    def __init__(self, job: Job, dataset: Dataset, outage: Outage, lock: Lock) -> None:
        self._job, self._dataset, self._outage, self._lock = job, dataset, outage, lock
        self._root = open_folder(job.output, outage)
        self.checkpoints = Checkpoints(
            open_folder(self._location("checkpoints", "AIP_CHECKPOINT_DIR"), outage),
            dataset.fingerprint,
            dataclasses.asdict(job.options),
            self._root / "best",
        )

    def features(self) -> Folder:
        given = unescape(self._job.runtime.features)
        return open_folder(given, self._outage) if given else self._root / "features"

    def logs(self) -> Folder:
        """Nothing waits for it."""
        return open_folder(self._location("logs", "AIP_TENSORBOARD_LOG_DIR"), Outage(0))

    def require_no_model(self) -> None:
        """For a run that starts afresh. Checkpoints may have been deleted to save space."""
        if holds_model(self._root / "model"):
            raise ShardlineError(
                f"{self._root} holds a model that this run would replace. Choose another OUTPUT, "
                "or add --restart to discard it"
            )

    def begin(self, options: Options) -> None:
        self._lock.confirm()
        self._write_json("options.json", dataclasses.asdict(options))
        if self._job.runtime.restart:
            self.checkpoints.discard()

    def export(self, model: Model, weights: Sequence[Array], card: Card) -> None:
        """`card` is the model's, once calibrated."""
        self._lock.confirm()
        for name in _ABOUT_THE_MODEL:  # They would describe an earlier one.
            self._root.delete(name)
        locations = [f"{self._root}/model", self._location("model", "AIP_MODEL_DIR").rstrip("/")]
        with Progress("Exporting the model"):
            _export(model, weights, card, list(dict.fromkeys(locations)), self._outage.limit)
        source = {"path": escape(self._dataset.path), "fingerprint": self._dataset.fingerprint}
        self._write_json("dataset.json", source)

    def publish(
        self,
        result: TrainResult,
        tallies: dict[str, Tally],
        options: Options,
        speed: Speed,
        seconds: float,
    ) -> None:
        self._lock.confirm()
        if speed:  # For `advise --calibrate`.
            self._write_json("speed.json", speed)
        self._write_json("metrics.json", result["metrics"])
        dataset = self._dataset  # `render` may go to another process, and `self` cannot.

        def render() -> str:
            from shardline.training.reporting import report  # It loads TensorFlow.

            return report.render(result, tallies, dataset, dataclasses.asdict(options), seconds)

        with Progress("Writing the report"):
            self._root.write_text("report.html", in_tensorflow(render))

    def _location(self, name: str, vertex_variable: str) -> str:
        return os.environ.get(vertex_variable) or f"{self._root}/{name}"

    def _write_json(self, name: str, value: object) -> None:
        self._root.write_text(name, json.dumps(value, indent=2) + "\n")


def _export(
    model: Model, weights: Sequence[Array], card: Card, locations: Sequence[str], outage: float
) -> None:
    """In float32, since whatever serves it may lack 16-bit floats."""
    build = model.build
    named = dict(zip(model.classifier.names, weights, strict=True))
    serves = model.precision == "float32" and loaded_backend() == "tensorflow"
    at_hand = model.classifier if serves else None

    def export() -> None:
        from shardline.serving.graph import saved_model  # It loads TensorFlow.

        classifier = at_hand or build("float32", card.size)
        ordered = classifier.in_order(named)
        if ordered is None:
            raise ShardlineError(
                f"cannot export {card.model}: built again in float32, it has other weights. Give "
                "its layers the same names each time. The same command then resumes"
            )
        folders = [open_folder(location, Outage(outage)) for location in locations]
        saved_model.export(classifier, ordered, card, folders)

    in_tensorflow(export)
