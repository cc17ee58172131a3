"""Loads a SavedModel for a command. Unlike its neighbours, this imports TensorFlow late."""

from typing import Any

from shardline._base.progress import Progress
from shardline.storage.folders import Folder
from shardline.training.startup import load_tensorflow


def load_model(folder: Folder) -> Any:
    with Progress("Loading the model"):
        load_tensorflow()
        from shardline.serving.graph import saved_model

        return saved_model.load(folder)
