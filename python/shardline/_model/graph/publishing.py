"""Moves a finished SavedModel to its place."""

from pathlib import Path

from shardline._run_folder import GRAPH
from shardline._storage.folders import Folder, open_folder

OBJECTS = "_CHECKPOINTABLE_OBJECT_GRAPH"  # The variable that describes the others.


def publish(saved: Path, folder: Folder) -> None:
    """Without its graph a model is visibly not there, so that goes first and returns last."""
    source = open_folder(str(saved))
    folder.delete(GRAPH)
    source.copy_to(folder, sorted(source.names(), key=lambda name: name == GRAPH))
