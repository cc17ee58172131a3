"""DINOv2's features as tasks for other machines, which need ONNX Runtime and no model hub."""

import copy
import functools
import math
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from shardline._base.arrays import Array
from shardline._base.errors import ShardlineError, import_extra
from shardline._base.tasks import Tasks, Workers
from shardline._dataset import Dataset
from shardline._model.tensor_files import TensorFile
from shardline._storage.arrays import read_arrays, write_arrays
from shardline._storage.folders import Folder
from shardline._training.features.extraction import Wanted
from shardline._training.features.inputs import plain_batches
from shardline._training.features.store import Store
from shardline._training.plan import Options

if TYPE_CHECKING:
    from shardline._model.dinov2.on_cpu import Frozen

_WEIGHTS = "backbone.safetensors"
_WORKERS_NEED = ("numpy", "onnxruntime")
_TASKS = 256  # Several for each worker, so that they end together.
_FEWEST_IMAGES, _MOST_IMAGES = 64, 4096  # In a task.


class Network(NamedTuple):
    options: Options
    blocks: Sequence[int]
    rounded: bool


@dataclass(unsafe_hash=True)
class _Job:
    """Its folder holds the weights, and a file for each task that is left."""

    folder: Folder
    dataset: str
    fingerprint: str
    store: Store = field(compare=False)
    network: Network = field(compare=False)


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
    # Other commands may be using this store.
    folder, names = store.folder / f"tasks/{uuid.uuid4().hex}", []
    contiguous = {name: np.ascontiguousarray(weight) for name, weight in weights.items()}
    folder.write_bytes(_WEIGHTS, safetensors.save(contiguous))
    each = int(np.clip(math.ceil(total / _TASKS), _FEWEST_IMAGES, _MOST_IMAGES))
    for split, (records, hashes) in wanted.items():
        for start in range(0, len(records), each):
            names.append(f"{split}-{start}.task")
            part = slice(start, start + each)
            write_arrays(folder, names[-1], {"records": records[part], "hashes": hashes[part]})

    def left() -> int:
        return sum(name != _WEIGHTS for name in Folder(str(folder), outage=0).names())

    work = functools.partial(_do, _Job(folder, dataset.path, dataset.fingerprint, store, network))
    workers.run(Tasks("Computing features", work, names, left, _WORKERS_NEED))
    folder.delete(_WEIGHTS)
    return True


def _do(job: _Job, task: str) -> None:
    if not job.folder.has(task):  # A retried bundle may have got this far before.
        return
    arrays = read_arrays(job.folder, task)
    records, hashes = arrays["records"], arrays["hashes"]
    dataset, frozen = _opened_once(job)
    batches = plain_batches(dataset, task.partition("-")[0], records, job.network.options, 1)
    store = copy.deepcopy(job.store)  # Threads of one worker may share this function.
    for features, _, ids in frozen.answers(batches):
        store.add(hashes[np.searchsorted(records, ids)], features)
    store.flush()
    job.folder.delete(task)


@functools.lru_cache(maxsize=1)
def _opened_once(job: _Job) -> tuple[Dataset, "Frozen"]:
    from shardline._model.dinov2.on_cpu import Frozen

    if (dataset := Dataset(job.dataset)).fingerprint != job.fingerprint:
        raise ShardlineError(f"{job.dataset} was packed again. Run the same command again")
    with job.folder.read(_WEIGHTS) as path:
        weights = TensorFile.map(path).tensors
    options, blocks, rounded = job.network
    # A runner starts a process for each core.
    return dataset, Frozen(weights, options.size, blocks, rounded, threads=1)
