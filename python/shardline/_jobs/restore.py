"""`shardline.load`."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from shardline import _engine
from shardline._base.console import say
from shardline._model.card import read_card
from shardline._model.startup import load_tensorflow
from shardline._storage.folders import open_folder

if TYPE_CHECKING:
    import keras


def load_model(
    output: str | os.PathLike[str], model: Callable[..., "keras.Model"] | None = None
) -> "keras.Model":
    """The model that a run exported, as a Keras model that can be trained further and saved.

    It takes images of the run's size, NHWC with pixels from 0 to 255, and gives a logit for each
    of its `class_names`. `output` is the run's folder, on disk or in a bucket. `model` is the
    function that the run was trained from. It is needed only if its model has classes or lambdas of
    its own.
    """
    path, note = _engine.native().model_named_by(os.fsencode(output))
    if note:
        say(note)
    folder = open_folder(os.fsdecode(path))
    card = read_card(folder)
    load_tensorflow()
    from shardline._model.exported import Exported

    restored = Exported(folder, card).keras_model(model)
    restored.class_names = list(card.classes)
    return restored
