"""A DINOv2's SavedModel, put together and taken apart without TensorFlow.

Its graph holds no weights and no classes, so it is traced once on a machine, and kept. Its file of
variables is also a safetensors file, as TensorFlow reads only the places that the index names.
"""

import contextlib
import dataclasses
import functools
import hashlib
import importlib.util
import json
import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from shardline import _engine
from shardline._base.arrays import Array
from shardline._base.errors import ShardlineError, import_extra
from shardline._model import card as cards
from shardline._model.card import Card
from shardline._model.dinov2.weights import BACKBONES, BLOCKS, HEAD_KERNEL, grid_of
from shardline._model.graph.publishing import OBJECTS, publish
from shardline._model.landmarks import Landmarks
from shardline._model.startup import in_tensorflow, load_tensorflow
from shardline._model.tensor_files import TensorFile
from shardline._run_folder import GRAPH
from shardline._storage.arrays import DAMAGED_NPZ, read_arrays, write_arrays
from shardline._storage.folders import Folder, open_folder

INDEX = "variables/variables.index"  # It holds a checksum of each variable.
_DATA = "variables/variables.data-00000-of-00001"
_SOURCES = ("_model/graph/*.py", "_model/dinov2/*.py", "_model/sizes.py", "_tf/images.py")


def export(
    weights: Mapping[str, Array], card: Card, folders: Sequence[Folder], landmarks: Landmarks | None
) -> None:
    (safetensors,) = import_extra("train", "safetensors.numpy")
    graph, objects = _template(card, {name: weights[name].shape for name in sorted(weights)})

    def strings(values: Sequence[bytes]) -> Array:
        return np.frombuffer(_engine.native().bundled_strings(values), np.uint8)

    arrays = {**weights, **(landmarks._asdict() if landmarks else {})}
    tensors = {name: np.asarray(array, np.float32, order="C") for name, array in arrays.items()}
    tensors |= {
        "classes": strings(card.encoded_classes),
        "temperature": np.array(card.temperature, np.float32),
        OBJECTS: strings([objects]),
    }
    names = {"weights": sorted(weights), "head": ["dense"], "network": None, "scaling": None}
    with tempfile.TemporaryDirectory() as scratch:
        saved = open_folder(scratch)
        with saved.create(_DATA) as path:
            path.write_bytes(safetensors.save(tensors))
            index = _index_of(TensorFile.map(path), card)
        saved.write_bytes(INDEX, index)
        saved.write_bytes(GRAPH, graph)
        saved.write_text(cards.FILE, card.to_json())
        saved.write_text(cards.ARCHITECTURE, json.dumps(names))
        for folder in folders:
            publish(Path(scratch), folder)


def weights_in(folder: Folder, card: Card) -> dict[str, Array] | None:
    """With the landmarks. Nothing unless `export` wrote them, and they are intact."""
    try:
        with folder.read(_DATA) as data:
            file = TensorFile.map(data)
        is_intact = _index_of(file, card) == folder.read_bytes(INDEX) and _suits(file.tensors, card)
    except (KeyError, TypeError, ValueError, ShardlineError):
        return None
    return dict(file.tensors) if is_intact else None


def _suits(weights: Mapping[str, Array], card: Card) -> bool:
    blocks, tokens = card.blocks or [BLOCKS], 1 + math.prod(grid_of(card.size))
    width = BACKBONES[card.model].width
    features = len(blocks) * ((card.queries or 1) + 1) * width
    return (
        weights["patches/bias"].shape == (tokens, width)
        and weights[HEAD_KERNEL].shape == (features, len(card.classes))
        and all(f"block{block - 1}_output_norm/gamma" in weights for block in blocks)
    )


def _index_of(file: TensorFile, card: Card) -> bytes:
    weights = sorted(name for name in file.tensors if "/" in name)
    places = {name: f"weights/{i}" for i, name in enumerate(weights)}
    of_strings, native = {"classes": [len(card.classes)], OBJECTS: []}, _engine.native()
    entries = [
        native.BundledTensor(
            name if name == OBJECTS else f"{places.get(name, name)}/.ATTRIBUTES/VARIABLE_VALUE",
            of_strings.get(name, tensor.shape),
            file.offsets[name],
            tensor.nbytes,
            name in of_strings,
        )
        for name, tensor in file.tensors.items()
    ]
    return bytes(native.bundle_index(entries, file.content))


def _template(card: Card, shapes: Mapping[str, tuple[int, ...]]) -> tuple[bytes, bytes]:
    """saved_model.pb, and the description of its objects that goes with its variables."""
    blank = dataclasses.replace(
        card, classes=[], temperature=1, thresholds=[], untrained=[], coverage=[]
    )
    digest, package = hashlib.sha256(blank.to_json().encode()), Path(__file__).parents[2]
    for path in (path for pattern in _SOURCES for path in sorted(package.glob(pattern))):
        digest.update(path.read_bytes())
    if (tensorflow := importlib.util.find_spec("tensorflow")) and tensorflow.origin:
        digest.update(str(Path(tensorflow.origin).stat().st_ctime_ns).encode())
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    folder, name = open_folder(f"{cache}/shardline/graphs"), f"{digest.hexdigest()[:16]}.npz"
    with contextlib.suppress(ShardlineError, *DAMAGED_NPZ):
        kept = read_arrays(folder, name)
        return kept["graph"].tobytes(), kept["objects"].tobytes()
    graph, objects = in_tensorflow(functools.partial(_traced, blank, shapes))
    kept = {"graph": np.frombuffer(graph, "u1"), "objects": np.frombuffer(objects, "u1")}
    with contextlib.suppress(ShardlineError):  # A machine may have no home to keep it in.
        write_arrays(folder, name, kept)
    return graph, objects


def _traced(card: Card, shapes: Mapping[str, tuple[int, ...]]) -> tuple[bytes, bytes]:
    load_tensorflow()
    from shardline._model.graph import template

    return template.trace(card, shapes)
