"""The network, in terms of the few operations that a `Graph` has."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from shardline._base.arrays import Array, Tensor
from shardline._model.card import Card
from shardline._model.dinov2.weights import BACKBONES, BLOCKS, PATCH, grid_of
from shardline._model.sizes import Size, sides

VERSION = 1  # Raise it with any change to the features, so that those in caches are passed over.
MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)
EPSILON = 1e-6
_HEAD_WIDTH = 64


class Graph(Protocol):
    """Shapes and axes leave out the batch. What has a `name` has weights."""

    def dense(self, x: Tensor, name: str, width: int) -> Tensor: ...
    def embed(self, x: Tensor, name: str, width: int) -> Tensor:
        """As `dense`, with a bias for each token."""

    def norm(self, x: Tensor, name: str) -> Tensor: ...
    def gelu(self, x: Tensor) -> Tensor: ...
    def softmax(self, x: Tensor) -> Tensor: ...
    def add(self, x: Tensor, y: Tensor) -> Tensor: ...
    def scale(self, x: Tensor, factor: float) -> Tensor: ...
    def matmul(self, x: Tensor, y: Tensor) -> Tensor: ...
    def reshape(self, x: Tensor, *shape: int) -> Tensor: ...
    def transpose(self, x: Tensor, *axes: int) -> Tensor: ...
    def pad(self, x: Tensor, *margins: tuple[int, int]) -> Tensor: ...
    def rows(self, x: Tensor, start: int, stop: int) -> Tensor: ...
    def join(self, *parts: Tensor) -> Tensor:
        """Along the first axis."""


def features(graph: Graph, images: Tensor, card: Card) -> Tensor:
    """Of standardised images."""
    width = BACKBONES[card.model].width
    read = tokens(graph, images, card.size, width, card.blocks or [BLOCKS])
    return pooled(graph, read, card.size, width, card.queries or 1)


def tokens(
    graph: Graph, images: Tensor, size: Size, width: int, blocks: Sequence[int]
) -> list[Tensor]:
    """Of standardised images: the class token and the patches, after each of those blocks."""
    (rows, columns), (height, breadth) = grid_of(size), sides(size)
    x, count = images, rows * columns + 1
    if height % PATCH or breadth % PATCH:
        x = graph.pad(x, (0, -height % PATCH), (0, -breadth % PATCH), (0, 0))
    x = graph.transpose(graph.reshape(x, rows, PATCH, columns, 3 * PATCH), 0, 2, 1, 3)
    x = graph.pad(graph.reshape(x, count - 1, 3 * PATCH**2), (1, 0), (0, 0))
    after = [graph.embed(x, "patches", width)]
    for block in range(max(blocks)):
        after.append(_block(graph, after[-1], f"block{block}_", count, width))
    return [graph.norm(after[block], f"block{block - 1}_output_norm") for block in blocks]


def pooled(graph: Graph, tokens: Sequence[Tensor], size: Size, width: int, queries: int) -> Tensor:
    """For each of `tokens`: the class token, then the patches' mean as each query weighs them."""
    rows, columns = grid_of(size)
    parts = []
    for number, each in enumerate(tokens):
        patches = graph.rows(each, 1, rows * columns + 1)
        scores = graph.transpose(graph.dense(patches, f"reading{number}_queries", queries), 1, 0)
        parts += [graph.rows(each, 0, 1), graph.matmul(graph.softmax(scores), patches)]
    return graph.reshape(graph.join(*parts), len(tokens) * (queries + 1) * width)


def named_queries(queries: Array) -> dict[str, Array]:
    """The weights of `pooled`, from a matrix for each block that is read."""
    return {
        f"reading{number}_queries/{name}": weight
        for number, each in enumerate(queries)
        for name, weight in (("kernel", each), ("bias", np.zeros_like(each[0])))
    }


def _block(graph: Graph, x: Tensor, name: str, count: int, width: int) -> Tensor:
    normal = graph.norm(x, name + "attention_norm")

    def by_head(part: str, *axes: int) -> Tensor:
        projected = graph.dense(normal, name + part, width)
        return graph.transpose(
            graph.reshape(projected, count, width // _HEAD_WIDTH, _HEAD_WIDTH), *axes
        )

    query = graph.scale(by_head("query", 1, 0, 2), _HEAD_WIDTH**-0.5)
    attention = graph.softmax(graph.matmul(query, by_head("key", 1, 2, 0)))
    heads = graph.transpose(graph.matmul(attention, by_head("value", 1, 0, 2)), 1, 0, 2)
    x = graph.add(x, graph.dense(graph.reshape(heads, count, width), name + "mix", width))
    hidden = graph.dense(graph.norm(x, name + "mlp_norm"), name + "widen", 4 * width)
    return graph.add(x, graph.dense(graph.gelu(hidden), name + "narrow", width))
