"""The published weights, under the names and in the shapes that network.py gives them."""

import base64
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shardline._base.arrays import Array
from shardline._base.errors import first_line, import_extra
from shardline._model.sizes import Size, sides
from shardline._model.startup import STAGED, NoWeightsError
from shardline._model.tensor_files import TensorFile

PATCH = 14
BLOCKS = 12
FILE = "model.safetensors"
HEAD_KERNEL, HEAD_BIAS = "dense/kernel", "dense/bias"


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


def pretrained(model: str, size: Size, blocks: Sequence[int] = (BLOCKS,)) -> dict[str, Array]:
    """Those that it takes to read these blocks."""
    stored = TensorFile.map(file := fetch(model)).tensors
    weights = _patches(stored, size)
    for block in range(max(blocks)):
        weights |= _block(file, block)
    for block in blocks:
        weights |= _norm(stored, f"block{block - 1}_output_norm", "layernorm")
    return weights


@functools.lru_cache(maxsize=BLOCKS)
def _block(file: Path, block: int) -> dict[str, Array]:
    stored, ours, theirs = TensorFile.map(file).tensors, f"block{block}_", f"encoder.layer.{block}."
    weights = _norm(stored, ours + "attention_norm", theirs + "norm1")
    weights |= _norm(stored, ours + "mlp_norm", theirs + "norm2")

    def dense(name: str, source: str, scale: Array | int = 1) -> None:
        kernel = stored[f"{theirs}{source}.weight"].T
        weights[f"{ours}{name}/kernel"] = np.multiply(kernel, scale, order="C")
        weights[f"{ours}{name}/bias"] = stored[f"{theirs}{source}.bias"] * scale

    for part in ("query", "key", "value"):
        dense(part, f"attention.attention.{part}")
    dense("widen", "mlp.fc1")
    # A layer scale follows each of these, and is folded in.
    dense("mix", "attention.output.dense", stored[f"{theirs}layer_scale1.lambda1"])
    dense("narrow", "mlp.fc2", stored[f"{theirs}layer_scale2.lambda1"])
    return weights


def _norm(stored: Mapping[str, Array], name: str, source: str) -> dict[str, Array]:
    return {f"{name}/gamma": stored[f"{source}.weight"], f"{name}/beta": stored[f"{source}.bias"]}


def _patches(stored: Mapping[str, Array], size: Size) -> dict[str, Array]:
    """One bias holds the class token, which reads a blank patch, and the positions."""
    projection = "embeddings.patch_embeddings.projection"
    positions = stored["embeddings.position_embeddings"][0]
    side, width = round((len(positions) - 1) ** 0.5), positions.shape[1]
    down, across = (bicubic(side, count) for count in grid_of(size))
    rows = (down @ positions[1:].reshape(side, -1)).reshape(-1, side, width)
    patches = (across @ rows).reshape(-1, width) + stored[f"{projection}.bias"]
    first = positions[:1] + stored["embeddings.cls_token"][0]
    return {
        "patches/kernel": stored[f"{projection}.weight"].transpose(2, 3, 1, 0).reshape(-1, width),
        "patches/bias": np.concatenate([first, patches], dtype=np.float32),
    }


def bicubic(before: int, after: int) -> Array:
    """The matrix that resizes one axis as PyTorch does."""
    taps = np.arange(-2, before + 2)
    away = np.abs(taps - ((np.arange(after)[:, None] + 0.5) * before / after - 0.5))
    near, far = (1.25 * away - 2.25) * away**2 + 1, -0.75 * (((away - 5) * away + 8) * away - 4)
    shares = np.select([away <= 1, away < 2], [near, far])
    return np.asarray(shares @ np.eye(before)[taps.clip(0, before - 1)])
