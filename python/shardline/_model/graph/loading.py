"""Loads a SavedModel for a command. Unlike its neighbours, this imports TensorFlow late."""

from typing import Any

from shardline._base.progress import Progress
from shardline._model.startup import load_tensorflow
from shardline._storage.folders import Folder


def load_model(folder: Folder) -> Any:
    with Progress("Loading the model"):
        load_tensorflow()
        from shardline._model.graph import saved_model

        return saved_model.load(folder)
