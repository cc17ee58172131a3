"""DINOv2's features as tasks for other machines, which need ONNX Runtime and no model hub."""

import copy
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from shardline._base.arrays import Array
from shardline._base.errors import ShardlineError, import_extra
from shardline._base.tasks import Tasks, Workers
from shardline._dataset import Dataset
from shardline._model.tensor_files import TensorFile
from shardline._storage.folders import Folder
from shardline._training.features.extraction import Wanted
from shardline._training.features.store import Store

if TYPE_CHECKING:
    from shardline._model.dinov2.on_cpu import Frozen

_WEIGHTS = "backbone.safetensors"
_WORKERS_NEED = ("numpy", "onnxruntime")
_TASKS = 256  # Several for each worker, so that they end together.
_FEWEST_IMAGES, _MOST_IMAGES = 64, 4096  # In a task.


@dataclass(frozen=True)
class Network:
    size: tuple[int, int]
    eval_crop: str
    blocks: tuple[int, ...]
    rounded: bool
    folder: Folder  # Holds its weights, and a file for each task that is left.


def share_out(
    workers: Workers,
    dataset: Dataset,
    store: Store,
    weights: Mapping[str, Array],
    network: Network,
    wanted: Wanted,
) -> bool:
    """Whether the workers were given the work, and have done it."""
    total = sum(len(records) for records, _ in wanted.values())
    if total < workers.least_images:
        return False
    (safetensors,) = import_extra("train", "safetensors.numpy")
    folder, names = network.folder, []
    for name in folder.names():  # Of a launcher that was killed.
        folder.delete(name)
    with folder.create(_WEIGHTS) as path:
        path.write_bytes(safetensors.save({n: np.ascontiguousarray(w) for n, w in weights.items()}))
    each = int(np.clip(math.ceil(total / _TASKS), _FEWEST_IMAGES, _MOST_IMAGES))
    for split, (records, hashes) in wanted.items():
        for start in range(0, len(records), each):
            names.append(f"{split}-{start}.task")
            part = slice(start, start + each)
            with folder.create(names[-1]) as path, path.open("wb") as file:
                np.savez(file, records=records[part], hashes=hashes[part])
    store.flush()  # Or each worker would write what is pending.

    def left() -> int:
        return sum(name != _WEIGHTS for name in Folder(str(folder), outage=0).names())

    work = functools.partial(_do, dataset.path, dataset.fingerprint, store, network)
    workers.run(Tasks("Computing features", work, names, left, _WORKERS_NEED))
    folder.delete(_WEIGHTS)
    return True


def _do(path: str, fingerprint: str, store: Store, network: Network, task: str) -> None:
    if not network.folder.has(task):  # A retried bundle may have got this far before.
        return
    if (dataset := _dataset_of_this_process(path)).fingerprint != fingerprint:
        raise ShardlineError(f"{path} was packed again. Run the same command again")
    with network.folder.read(task) as file, np.load(file) as arrays:
        records, hashes = arrays["records"], arrays["hashes"]
    batches = dataset.batches(
        task.partition("-")[0],
        64,
        network.size,
        training=False,
        eval_crop=network.eval_crop,
        subset=records,
        hosts=1,
        epoch=0,
        threads=1,
    )
    own = copy.deepcopy(store)  # Threads of one worker may share this function.
    for features, _, ids in _network_of_this_process(network).answers(batches):
        own.add(hashes[np.searchsorted(records, ids)], features)
    own.flush()
    network.folder.delete(task)


_dataset_of_this_process = functools.lru_cache(maxsize=1)(Dataset)


@functools.lru_cache(maxsize=1)
def _network_of_this_process(network: Network) -> "Frozen":
    from shardline._model.dinov2.on_cpu import Frozen

    with network.folder.read(_WEIGHTS) as path:
        weights = TensorFile.map(path).tensors
    # A runner starts a process for each core.
    return Frozen(weights, list(network.size), network.blocks, network.rounded, threads=1)
