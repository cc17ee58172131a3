"""From the last checkpoint and its scores to the model, the decision and the report.

This needs one machine and no accelerator. Each part whose file is there is skipped.
"""

import dataclasses
import os
from collections.abc import Mapping

from shardline._base.errors import ShardlineError, UnavailableError
from shardline._base.escapes import escape
from shardline._base.progress import Progress
from shardline._dataset import Dataset
from shardline._finishing import report
from shardline._finishing.result import Scores, result_of
from shardline._model.card import Card
from shardline._model.dinov2.weights import BACKBONES
from shardline._model.graph import assembly
from shardline._model.landmarks import Landmarks
from shardline._run_folder import RunFolder
from shardline._serving.evaluation import comparison
from shardline._storage.folders import open_folder
from shardline._training.checkpoints import Checkpoints
from shardline._training.plan import Plan
from shardline._training.run.trainer import Trainer

_TO_EXPLAIN = (30, 1800)  # Seconds of a time limit that must be left for the report's heat maps.


def finish(plan: Plan, dataset: Dataset, card: Card, trainer: Trainer | None = None) -> None:
    """The `trainer` spares reading the checkpoint, and perhaps building the model, again."""
    folder = RunFolder(plan.output, plan.runtime.outage)
    scores: Scores = folder.read_json("scores")
    if folder.has("superseded"):
        folder.delete("metrics", "report", "speed", "comparison", "decision", "model", "superseded")
    if not folder.has("model"):
        note = {"path": escape(dataset.path), "fingerprint": dataset.fingerprint}
        folder.write_json("dataset_note", note)
        with Progress("Exporting the model"):
            _export(plan, dataset, card, scores, trainer)
    if plan.in_series and not folder.has("decision"):
        refusal = _refusal(RunFolder(plan.previous), folder, dataset) if plan.previous else ""
        decision = {"accepted": not refusal, "previous": escape(plan.previous), "refusal": refusal}
        folder.write_json("decision", decision)
    if speed := scores["training"]["speed"]:  # For `advise --calibrate`.
        folder.write_json("speed", speed)
    if not folder.has("report"):
        result = result_of(folder, scores["training"])
        with Progress("Writing the report"):
            # Only DINOv2's heat maps are sure to be quick.
            has_time = plan.seconds_left > _TO_EXPLAIN[card.model not in BACKBONES]
            explained = folder.folder("model") if has_time else None
            page = report.render(result, scores, dataset, folder.read_json("options"), explained)
            folder.write_text("report", page)


def _refusal(accepted: RunFolder, folder: RunFolder, dataset: Dataset) -> str:
    """Why this run is not to take the place of the accepted one, if it is not."""
    test = folder.read_json("scores")["metrics"].get("test", {})
    most = test["count"] if "sampled_from" in test else comparison.MOST_IMAGES  # By a time limit.
    try:
        with Progress("Comparing the runs"):
            found = comparison.compare(accepted.path("model"), folder.path("model"), dataset, most)
    except UnavailableError:
        raise
    except ShardlineError as error:
        return f"it could not be compared with {accepted}: {error}"
    folder.write_json("comparison", found)
    if found["lost"]:
        return f"it has lost {', '.join(found['lost'][:5])}, which {accepted} knows"
    return f"it is worse than {accepted}" if found["verdict"] == "worse" else ""


def _export(
    plan: Plan, dataset: Dataset, card: Card, scores: Scores, trainer: Trainer | None
) -> None:
    folder, review = RunFolder(plan.output, plan.runtime.outage), scores["review"]
    landmarks = Landmarks.from_text(text) if (text := scores.get("landmarks")) else None
    card = dataclasses.replace(
        card,
        temperature=scores["temperature"],
        thresholds=scores["thresholds"],
        marks_unknown=bool(landmarks),
        coverage=review.get("coverage", []) if review["split"] == "validation" else [],
    )
    # The run's own comes last, since it is the sign that this is done.
    copy = os.environ.get("AIP_MODEL_DIR", "").rstrip("/")
    places = dict.fromkeys(filter(None, (copy, folder.path("model"))))
    folders = [open_folder(place, plan.runtime.outage) for place in places]
    stored = Checkpoints(folder, dataset.fingerprint, dataclasses.asdict(plan.options))
    checkpoint = trainer.checkpoint if trainer else stored.latest()
    assert checkpoint
    final = checkpoint.final_weights()
    if card.model in BACKBONES and isinstance(final, Mapping):
        assembly.export(final, card, folders, landmarks)
        return
    from shardline._model.graph import saved_model  # These need TensorFlow.
    from shardline._training.run.assembly import build_model

    # In float32, since whatever serves it may lack 16-bit floats.
    if trainer and trainer.devices.precision == "float32":
        model = trainer.model.built
    else:
        model = build_model(plan, dataset, "float32", checkpoint.state)
    if (weights := model.classifier.in_order(final)) is None:
        raise ShardlineError(
            f"cannot export {card.model}: built again in float32, it has other weights. Give "
            "its layers the same names each time. The same command then resumes"
        )
    saved_model.export(model.classifier, weights, card, folders, landmarks)
