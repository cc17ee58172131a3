"""The published weights, under the names and in the shapes that network.py gives them."""

import base64
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shardline._base.arrays import Array
from shardline._base.errors import first_line, import_extra
from shardline._model.sizes import Size, sides
from shardline._model.startup import STAGED, NoWeightsError

PATCH = 14
BLOCKS = 12
FILE = "model.safetensors"


class Backbone(NamedTuple):
    repository: str
    revision: str
    width: int


BACKBONES = {
    "dinov2-small": Backbone(
        "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", 384
    ),
    "dinov2-base": Backbone(
        "facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415", 768
    ),
}


def grid_of(size: Size) -> tuple[int, int]:
    """In patches. The last of each side may be padded."""
    height, width = sides(size)
    return -(-height // PATCH), -(-width // PATCH)


def queries_as_text(queries: Array) -> str:
    return base64.b64encode(queries.astype("<f4").tobytes()).decode()


def queries_from_text(text: str, model: str, blocks: int) -> Array:
    return np.frombuffer(base64.b64decode(text), "<f4").reshape(blocks, BACKBONES[model].width, -1)


def fetch(model: str) -> Path:
    if (staged := os.environ.get(STAGED)) and Path(staged, model).exists():
        return Path(staged, model)
    (hub,) = import_extra("train", "huggingface_hub")
    from shardline._model import downloads

    backbone = BACKBONES[model]
    try:
        with downloads.with_progress():
            return Path(hub.hf_hub_download(backbone.repository, FILE, revision=backbone.revision))
    except Exception as error:  # The client has many kinds.
        raise NoWeightsError(
            f"cannot download the weights of {model}: {first_line(error)}. Check the network"
        ) from error


def pretrained(model: str, size: Size) -> dict[str, Array]:
    (safetensors,) = import_extra("train", "safetensors.numpy")
    stored = safetensors.load_file(fetch(model))
    weights = _patches(stored, size)

    def norm(name: str, source: str) -> None:
        weights[f"{name}/gamma"] = stored[f"{source}.weight"]
        weights[f"{name}/beta"] = stored[f"{source}.bias"]

    def dense(name: str, source: str, scale: Array | int = 1) -> None:
        weights[f"{name}/kernel"] = stored[f"{source}.weight"].T * scale
        weights[f"{name}/bias"] = stored[f"{source}.bias"] * scale

    for block in range(BLOCKS):
        ours, theirs = f"block{block}_", f"encoder.layer.{block}."
        for part in ("query", "key", "value"):
            dense(ours + part, f"{theirs}attention.attention.{part}")
        # A layer scale follows each of these, and is folded in.
        first, second = (stored[f"{theirs}layer_scale{i}.lambda1"] for i in (1, 2))
        dense(ours + "mix", theirs + "attention.output.dense", first)
        dense(ours + "narrow", theirs + "mlp.fc2", second)
        dense(ours + "widen", theirs + "mlp.fc1")
        norm(ours + "attention_norm", theirs + "norm1")
        norm(ours + "mlp_norm", theirs + "norm2")
        norm(ours + "output_norm", "layernorm")  # Any block may be read.
    return weights


def _patches(stored: Mapping[str, Array], size: Size) -> dict[str, Array]:
    """One bias holds the class token, which reads a blank patch, and the positions."""
    projection = "embeddings.patch_embeddings.projection"
    positions = stored["embeddings.position_embeddings"][0]
    side, width = round((len(positions) - 1) ** 0.5), positions.shape[1]
    down, across = (_bicubic(side, count) for count in grid_of(size))
    rows = (down @ positions[1:].reshape(side, -1)).reshape(-1, side, width)
    patches = (across @ rows).reshape(-1, width) + stored[f"{projection}.bias"]
    first = positions[:1] + stored["embeddings.cls_token"][0]
    return {
        "patches/kernel": stored[f"{projection}.weight"].transpose(2, 3, 1, 0).reshape(-1, width),
        "patches/bias": np.concatenate([first, patches], dtype=np.float32),
    }


def _bicubic(before: int, after: int) -> Array:
    """The matrix that resizes one axis as PyTorch does."""
    taps = np.arange(-2, before + 2)
    away = np.abs(taps - ((np.arange(after)[:, None] + 0.5) * before / after - 0.5))
    near, far = (1.25 * away - 2.25) * away**2 + 1, -0.75 * (((away - 5) * away + 8) * away - 4)
    shares = np.select([away <= 1, away < 2], [near, far])
    return np.asarray(shares @ np.eye(before)[taps.clip(0, before - 1)])
