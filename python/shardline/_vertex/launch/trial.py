"""Builds a job's model in a process of its own, and keeps the files that a hub gave for it.

python -m shardline._vertex.launch.trial MODEL SIZE CLASSES BACKEND PRETRAINED FOLDER
"""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any
from unittest import mock

from shardline._model.dinov2 import weights
from shardline._model.startup import NoWeightsError, load
from shardline._vertex.plan import COMPLETE


def main(model: str, size: str, classes: str, backend: str, pretrained: str, folder: str) -> None:
    if model in weights.BACKBONES:  # It is our own, and builds at any size.
        Path(folder, "preset").mkdir()
        if pretrained:
            _link(str(weights.fetch(model)), f"{folder}/preset/{model}")
        Path(folder, COMPLETE).touch()
        return
    load(backend)
    import keras

    from shardline._model import card, models
    from shardline._training.run import assembly

    own = card.Card(
        model, bool(pretrained), json.loads(size), "center", ["c"] * int(classes), False
    )
    load_weights, loaded = keras.Model.load_weights, []

    def noting_the_file(network: keras.Model, path: str, *more: Any, **named: Any) -> Any:
        loaded.append(Path(path))
        return load_weights(network, path, *more, **named)

    is_preset = models.kind_of(model) == "preset"
    try:
        with mock.patch.object(keras.Model, "load_weights", noting_the_file):
            assembly.checked(own, lambda: models.build(own, seed=0))
    except NoWeightsError:
        if is_preset:
            raise
        return  # An Application's name is known to be right, and a replica may have the network.
    if not models.has_pretrained_weights(model):
        return
    if is_preset:
        from keras_hub.src.utils.preset_utils import get_file

        # Each hub's client keeps a preset's files together.
        shutil.copytree(
            Path(get_file(model, "config.json")).parent, Path(folder, "preset"), copy_function=_link
        )
    else:
        for path in loaded:  # Where Keras looks for an Application's weights.
            Path(folder, "models").mkdir(exist_ok=True)
            _link(str(path), f"{folder}/models/{path.name}")
    Path(folder, COMPLETE).touch()


def _link(source: str, target: str) -> None:
    Path(target).symlink_to(os.path.realpath(source))


if __name__ == "__main__":
    main(*sys.argv[1:])
