"""Where in an image a model found the evidence for its likeliest class."""

import numpy as np

from shardline._base.arrays import Array
from shardline._model.dinov2.weights import bicubic
from shardline._serving.network import Network

_CELLS = 6  # Along a side. A cover hides two each way, so an image takes 50 passes.
_COLOURS = np.array([[0, 0, 40], [130, 20, 120], [240, 90, 20], [255, 240, 80]])


def of(network: Network, images: Array) -> Array:
    """From 0 to 1, for each pixel."""
    if network.evidence:
        cells = network.evidence(images)
    else:
        cells = np.array([_by_covering(network, image) for image in images])
    down, across = map(bicubic, cells.shape[1:], images.shape[1:3])
    heat = np.maximum(down @ cells @ across.T, 0)
    return np.asarray(heat / (heat.max(axis=(1, 2), keepdims=True) + 1e-12))


def drawn(images: Array, heat: Array) -> Array:
    """In colour, over the images in grey."""
    stops = np.linspace(0, 1, len(_COLOURS))
    colours = np.stack([np.interp(heat, stops, channel) for channel in _COLOURS.T], axis=-1)
    return np.asarray(0.55 * colours + 0.45 * images.mean(axis=3, keepdims=True), np.uint8)


def _by_covering(network: Network, image: Array) -> Array:
    """For each cell, how much of the class's lead is lost when it is hidden."""
    bands = np.eye(_CELLS + 1, _CELLS) + np.eye(_CELLS + 1, _CELLS, -1)  # The cells of each cover.
    rows, columns = (bands[:, np.arange(side) * _CELLS // side] > 0 for side in image.shape[:2])
    hidden = (rows[:, None, :, None] & columns[None, :, None, :]).reshape(-1, *image.shape[:2], 1)
    covered = np.where(hidden, image.mean(axis=(0, 1)).astype(np.uint8), image)
    logits = network(np.concatenate([image[None], covered]))
    lead = logits[:, logits[0].argmax()] - logits.mean(axis=1) * (logits.shape[1] > 1)
    return np.asarray(bands.T @ (lead[0] - lead[1:]).reshape(_CELLS + 1, -1) @ bands)
