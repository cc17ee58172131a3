"""From the last checkpoint and its scores to the model, the decision and the report.

This needs Keras on TensorFlow, one machine and no accelerator. Each part whose file is there is
skipped.
"""

import dataclasses
import os

from shardline._base.errors import ShardlineError, UnavailableError
from shardline._base.escapes import escape
from shardline._base.progress import Progress
from shardline._dataset import Dataset
from shardline._finishing.result import Scores, result_of
from shardline._run_folder import RunFolder
from shardline._serving.evaluation import comparison
from shardline._storage.folders import open_folder
from shardline._training.checkpoints import Checkpoint, Checkpoints
from shardline._training.plan import Plan
from shardline._training.run.assembly import Model, build_model


def finish(plan: Plan, dataset: Dataset, at_hand: tuple[Model, Checkpoint] | None = None) -> None:
    """`at_hand` spares building and reading them again."""
    from shardline._finishing import report  # Under JAX, only this process may load TensorFlow.

    folder = RunFolder(plan.output, plan.runtime.outage)
    scores: Scores = folder.read_json("scores")
    if folder.has("superseded"):
        folder.delete("metrics", "report", "speed", "comparison", "decision", "model", "superseded")
    if not folder.has("model"):
        note = {"path": escape(dataset.path), "fingerprint": dataset.fingerprint}
        folder.write_json("dataset_note", note)
        with Progress("Exporting the model"):
            _export(plan, folder, scores, *(at_hand or _restored(plan, dataset, folder)))
    if plan.in_series and not folder.has("decision"):
        refusal = _refusal(RunFolder(plan.previous), folder, dataset) if plan.previous else ""
        decision = {"accepted": not refusal, "previous": escape(plan.previous), "refusal": refusal}
        folder.write_json("decision", decision)
    if speed := scores["training"]["speed"]:  # For `advise --calibrate`.
        folder.write_json("speed", speed)
    if not folder.has("report"):
        result = result_of(folder, scores["training"])
        with Progress("Writing the report"):
            page = report.render(result, scores, dataset, folder.read_json("options"))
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


def _restored(plan: Plan, dataset: Dataset, folder: RunFolder) -> tuple[Model, Checkpoint]:
    """In float32, since whatever serves it may lack 16-bit floats."""
    checkpoint = Checkpoints(folder, dataset.fingerprint, dataclasses.asdict(plan.options)).latest()
    assert checkpoint
    return build_model(plan, dataset, "float32", checkpoint.state), checkpoint


def _export(
    plan: Plan, folder: RunFolder, scores: Scores, model: Model, checkpoint: Checkpoint
) -> None:
    from shardline._model.graph import saved_model

    weights = model.classifier.in_order(checkpoint.final_weights())
    if weights is None:
        raise ShardlineError(
            f"cannot export {model.card.model}: built again in float32, it has other weights. Give "
            "its layers the same names each time. The same command then resumes"
        )
    card = dataclasses.replace(
        model.card, temperature=scores["temperature"], thresholds=scores["thresholds"]
    )
    # The run's own comes last, since it is the sign that this is done.
    copy = os.environ.get("AIP_MODEL_DIR", "").rstrip("/")
    places = dict.fromkeys(filter(None, (copy, folder.path("model"))))
    folders = [open_folder(place, plan.runtime.outage) for place in places]
    saved_model.export(model.classifier, weights, card, folders)
