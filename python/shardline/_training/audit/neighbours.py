"""Pairs of images with close features, from Faiss, in time that grows with their number."""

from collections.abc import Callable

import faiss
import numpy as np

from shardline._base.arrays import Array
from shardline._base.progress import Progress
from shardline._training.features.table import Rows, blocks

_NEIGHBOURS = 5
_WIDTH = 128
_SAMPLE = 20_000
_IN_A_LIST = 256
_LISTS_SEARCHED = 8
_QUERIES_AT_ONCE = 8192


def nearest_pairs(table: Rows) -> Array:
    """uint32 [pairs, 2]. Each image is paired with its nearest few, and each pair comes once."""
    vectors = _reduced(table)
    chunks = range(0, table.count, _QUERIES_AT_ONCE)
    with Progress("Clustering features"):
        index = _trained_index(vectors)
    lists = []
    with Progress("Indexing features", len(chunks)) as progress:
        for at in progress.counting(chunks):
            chunk = np.float32(vectors[at : at + _QUERIES_AT_ONCE])
            lists.append(index.quantizer.assign(chunk, 1))
            index.add(chunk)
    # Queries that search the same lists follow one another, and find them in the cache.
    order = np.argsort(np.concatenate(lists)[:, 0], kind="stable")
    keys = []
    with Progress("Finding neighbours", len(chunks)) as progress:
        for at in progress.counting(chunks):
            asking = order[at : at + _QUERIES_AT_ONCE, None]
            _, found = index.search(np.float32(vectors[asking[:, 0]]), _NEIGHBOURS + 1)
            low, high = np.minimum(asking, found), np.maximum(asking, found)
            keys.append((low << 32 | high)[(low >= 0) & (low < high)])
    unique = np.unique(np.concatenate(keys))
    return np.stack([unique >> 32, unique & 0xFFFFFFFF], axis=1).astype(np.uint32)


def _reduced(table: Rows) -> Array:
    vectors = np.empty((table.count, min(_WIDTH, table.width)), np.float16)
    with Progress("Reducing features", table.count) as progress:
        reduce = _reduction(table)
        for start, stop in blocks(range(table.count)):
            vectors[start:stop] = reduce(table.read(start, stop)[0])
            progress.advance(stop - start)
    return vectors


def _reduction(table: Rows) -> Callable[[Array], Array]:
    """To unit vectors on the main axes. Those are partly whitened, as the largest say only which
    class an image has."""
    sample = table.read(0, min(table.count, _SAMPLE))[0]
    mean = sample.mean(axis=0)
    centred = sample - mean
    variances, axes = np.linalg.eigh(centred.T @ centred / len(sample))
    variances, axes = variances[-_WIDTH:], axes[:, -_WIDTH:]
    matrix = axes / np.maximum(variances, 1e-4 * variances[-1] + 1e-12) ** 0.25

    def reduce(features: Array) -> Array:
        reduced = np.ascontiguousarray((features - mean) @ matrix, np.float32)
        faiss.normalize_L2(reduced)
        return reduced

    return reduce


def _trained_index(vectors: Array) -> "faiss.Index":
    """Lists keep their length as the images grow in number, and a graph finds the nearest lists."""
    count, width = vectors.shape
    lists = max(count // _IN_A_LIST, 1)
    index = faiss.index_factory(width, f"IVF{lists}_HNSW16,SQfp16")
    index.by_residual = False
    index.nprobe = _LISTS_SEARCHED
    index.max_codes = 4 * _IN_A_LIST * _LISTS_SEARCHED  # A crowd of equal images shares one list.
    index.cp.niter, index.cp.min_points_per_centroid = 4, 1
    index.quantizer_trains_alone = 0  # So the graph, and not all pairs, assigns while clustering.
    index.train(np.float32(vectors[:: max(count // (32 * lists), 1)]))
    return index
