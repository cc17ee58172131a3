"""The SavedModel: encoded images in, class names and probabilities out, with TensorFlow alone."""

import contextlib
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework import op_def_registry  # Nothing public says what an op may do.

from shardline._base.arrays import Array
from shardline._base.errors import ShardlineError, first_line
from shardline._model import architecture
from shardline._model import card as cards
from shardline._model.card import Card
from shardline._model.classifier import Classifier
from shardline._model.graph.publishing import publish
from shardline._model.graph.signatures import Outputs, add_network, add_signatures
from shardline._model.landmarks import Landmarks
from shardline._run_folder import GRAPH
from shardline._storage.folders import Folder, open_folder

# Keras asks XLA for grouped convolutions. The CPU has them too, and servers have no XLA.
_NEEDS_XLA = "_XlaMustCompile"
# Inlined, such a convolution would be fused with its bias, and that kernel has no groups.
_KEPT_APART = "_noinline"
# Of the ops that have state or make a dataset, those whose effects stay in memory. Others can write
# files, reach the network or call Python.
_HARMLESS = re.compile(
    "Assert|Case|If|While|RestoreV2|StatefulPartitionedCall|ResourceGather(Nd)?|VarHandleOp|"
    "VarIsInitializedOp|DisableCopyOnRead|.*Variable.*|.*Table.*|TensorArray.*|Random.*|"
    "TruncatedNormal|DatasetToSingleElement|"
    "(Batch|Concatenate|IgnoreErrors|Map|Options|ParallelMap|Tensor|TensorSlice)Dataset(V2)?"
)
# Every SavedModel has these, to save itself again. We never ask it to.
_SAVING = ("SaveV2", "MergeV2Checkpoints")


def export(
    classifier: Classifier,
    weights: Sequence[Array],
    card: Card,
    folders: Sequence[Folder],
    landmarks: Landmarks | None = None,
) -> None:
    module = _network_module(classifier, weights, card, landmarks)
    extras = {
        cards.FILE: card.to_json(),
        cards.ARCHITECTURE: architecture.describe(classifier, card.size),
    }
    with tempfile.TemporaryDirectory() as scratch:
        save(module, add_signatures(module, card), extras, Path(scratch))
        for folder in folders:
            publish(Path(scratch), folder)


def save(
    module: tf.Module, signatures: Mapping[str, Any], extras: Mapping[str, str], path: Path
) -> None:
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(path), signatures=signatures, options=options)
    if _NEEDS_XLA.encode() in (path / GRAPH).read_bytes():
        with _editing(path) as model:
            _drop(model, [_NEEDS_XLA])
    for name, text in extras.items():
        (path / name).parent.mkdir(exist_ok=True)
        (path / name).write_text(text)


def load(folder: Folder, to_convert: bool = False) -> Any:
    """Has `serve(image_bytes)`, `logits(images)` for cropped uint8 pixels, and `weights`.

    One that is only `to_convert` lets every function be inlined.
    """
    with tempfile.TemporaryDirectory() as scratch:
        needed = [name for name in folder.names() if name == GRAPH or name.startswith("variables/")]
        folder.copy_to(open_folder(scratch), needed)
        try:
            with _editing(Path(scratch)) as model:
                _disarm(model, folder)
                _drop(model, [_NEEDS_XLA, _KEPT_APART] if to_convert else [_NEEDS_XLA])
            return tf.saved_model.load(scratch)
        except ShardlineError:
            raise
        except Exception as error:  # TensorFlow and protobuf raise many kinds for a damaged file.
            cause = first_line(error).replace(scratch, str(folder))
            raise ShardlineError(
                f"cannot load the model in {folder}: {cause}. {cards.EXPORT_AGAIN}"
            ) from error


@contextlib.contextmanager
def _editing(saved: Path) -> Iterator[SavedModel]:
    model = SavedModel.FromString((saved / GRAPH).read_bytes())
    yield model
    (saved / GRAPH).write_bytes(model.SerializeToString(deterministic=True))
    (saved / "fingerprint.pb").unlink(missing_ok=True)  # It describes the graph as it was.


def _functions(model: SavedModel) -> list[Any]:
    return [function for meta in model.meta_graphs for function in meta.graph_def.library.function]


def _nodes(model: SavedModel) -> list[Any]:
    outer = [node for meta in model.meta_graphs for node in meta.graph_def.node]
    return outer + [node for function in _functions(model) for node in function.node_def]


def _drop(model: SavedModel, attributes: Sequence[str]) -> None:
    for part in (*_functions(model), *_nodes(model)):
        for name in attributes:
            part.attr.pop(name, None)


def _disarm(model: SavedModel, folder: Folder) -> None:
    """The model may be someone else's."""
    nodes = _nodes(model)
    for node in nodes:
        if node.op in _SAVING:
            node.op = "NoOp"
            node.ClearField("input")
            node.ClearField("attr")
    for op in sorted({node.op for node in nodes}):
        has_state = getattr(op_def_registry.get(op), "is_stateful", False)
        if (has_state or "PyFunc" in op or "Dataset" in op) and not _HARMLESS.fullmatch(op):
            raise ShardlineError(
                f"the model in {folder} is not loaded: its graph has the op {op}, which can act on "
                "this machine. If the model is yours, take that op out and train it again"
            )


def _network_module(
    classifier: Classifier, weights: Sequence[Array], card: Card, landmarks: Landmarks | None
) -> tf.Module:
    module, classes, embedding = tf.Module(), len(card.classes), classifier.with_embeddings()
    module.weights = [tf.Variable(weight, trainable=False) for weight in weights]
    if landmarks:
        module.bearings, module.least_cosine = [
            tf.Variable(each, trainable=False) for each in landmarks
        ]

    def network(images: tf.Tensor) -> Outputs:
        both = embedding.infer([tf.convert_to_tensor(w) for w in module.weights], images)
        raw, has_embeddings = both[:, -classes:], both.shape[1] != classes
        return {
            "logits": raw / card.temperature,
            "embeddings": both[:, :-classes] if has_embeddings else raw,
        }

    add_network(module, network, card)
    return module
