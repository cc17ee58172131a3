"""`predict --runner beam|dataflow`: a task for each shard of answers."""

import functools
import threading

from shardline._base.tasks import Tasks
from shardline._serving.prediction import shards
from shardline._serving.prediction.predictor import Predictor, Settings
from shardline._storage.folders import open_folder

_WORKERS_NEED = ("tensorflow", "keras", "numpy", "onnxruntime")

_one_at_a_time = threading.Lock()  # A shard keeps every core of its process busy.
_predictor_of_this_process = functools.lru_cache(maxsize=1)(Predictor)


def tasks_for(settings: Settings, out: str, left: list[shards.Shard]) -> Tasks:
    """They name no image, so the job's size does not depend on how many paths were given."""
    return Tasks(
        "Predicting",
        functools.partial(_write_shard, settings, out),
        [*map(list, left)],
        lambda: len(shards.unfinished(open_folder(out, outage=0), left)),
        _WORKERS_NEED,
    )


def _write_shard(settings: Settings, out: str, fields: list[str]) -> None:
    with _one_at_a_time:
        folder, shard = open_folder(out), shards.Shard(*fields)
        if not folder.has(shard.file):  # A retried bundle may have got this far before.
            shards.write(folder, shard, _predictor_of_this_process(settings))
