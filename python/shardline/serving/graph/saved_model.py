"""The SavedModel: encoded images in, class names and probabilities out, with TensorFlow alone."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from shardline.errors import ShardlineError, first_line
from shardline.serving.graph.signatures import add_signatures
from shardline.storage.folders import Folder, open_folder
from shardline.training.arrays import Array
from shardline.training.model import architecture
from shardline.training.model import card as cards
from shardline.training.model.card import Card
from shardline.training.model.classifier import Classifier
from shardline.training.model.patching import recording
from shardline.training.sizes import image_shape

GRAPH = "saved_model.pb"

# Keras asks XLA for grouped convolutions. The CPU has them too, and servers have no XLA.
_NEEDS_XLA = "_XlaMustCompile"
# Inlined, such a convolution would be fused with its bias, and that kernel has no groups.
_KEPT_APART = "_noinline"


def export(
    classifier: Classifier, weights: Sequence[Array], card: Card, folders: Sequence[Folder]
) -> None:
    module = _network_module(classifier, weights, card)
    extras = {
        cards.FILE: card.to_json(),
        architecture.FILE: architecture.describe(classifier, card.size),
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
    _drop(path, [_NEEDS_XLA])
    for name, text in extras.items():
        (path / name).parent.mkdir(exist_ok=True)
        (path / name).write_text(text)


def publish(saved: Path, folder: Folder) -> None:
    """Without its graph a model is visibly not there, so that goes first and returns last."""
    source = open_folder(str(saved))
    folder.delete(GRAPH)
    source.copy_to(folder, sorted(source.names(), key=lambda name: name == GRAPH))


def load(folder: Folder, to_convert: bool = False) -> Any:
    """Has `serve(image_bytes)`, `logits(images)` for cropped uint8 pixels, and `weights`.

    One that is only `to_convert` lets every function be inlined.
    """
    with tempfile.TemporaryDirectory() as scratch:
        needed = [name for name in folder.names() if name == GRAPH or name.startswith("variables/")]
        folder.copy_to(open_folder(scratch), needed)
        try:
            _drop(Path(scratch), [_NEEDS_XLA, _KEPT_APART] if to_convert else [_NEEDS_XLA])
            return tf.saved_model.load(scratch)
        except Exception as error:  # TensorFlow and protobuf raise many kinds for a damaged file.
            cause = first_line(error).replace(scratch, str(folder))
            raise ShardlineError(
                f"cannot load the model in {folder}: {cause}. "
                "Repeat the train command to export it again"
            ) from error


def _drop(saved: Path, attributes: Sequence[str]) -> None:
    graph = (saved / GRAPH).read_bytes()
    if not any(name.encode() in graph for name in attributes):
        return
    model = SavedModel.FromString(graph)
    for meta in model.meta_graphs:
        functions = meta.graph_def.library.function
        nodes = [node for function in functions for node in function.node_def]
        for part in (*functions, *nodes, *meta.graph_def.node):
            for name in attributes:
                part.attr.pop(name, None)
    (saved / GRAPH).write_bytes(model.SerializeToString(deterministic=True))
    (saved / "fingerprint.pb").unlink(missing_ok=True)  # It describes the graph as it was.


def _network_module(classifier: Classifier, weights: Sequence[Array], card: Card) -> tf.Module:
    module = tf.Module()
    module.weights = [tf.Variable(weight, trainable=False) for weight in weights]
    heads = {layer.name: layer for layer in classifier.head_layers()}

    def network(images: tf.Tensor) -> dict[str, tf.Tensor]:
        with recording(heads, inputs=True) as seen:
            raw = classifier.infer([tf.convert_to_tensor(w) for w in module.weights], images)
        outputs = {"logits": raw / card.temperature}
        if len(seen) == 1 and tf.is_tensor(features := next(iter(seen.values()))):
            # A head may come before the pooling.
            outputs["embeddings"] = tf.reduce_mean(
                features, list(range(1, features.shape.rank - 1))
            )
        return outputs

    pixels = [tf.TensorSpec((None, *image_shape(card.size)), tf.uint8)]
    both = tf.function(network, pixels, autograph=False)
    module.logits = tf.function(lambda images: both(images)["logits"], pixels, autograph=False)
    if "embeddings" in both.get_concrete_function().structured_outputs:
        module.embed = tf.function(
            lambda images: both(images)["embeddings"], pixels, autograph=False
        )
    return module
