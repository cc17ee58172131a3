"""A frozen DINOv2 in ONNX Runtime, which starts far sooner than TensorFlow, and has int8."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from shardline._base.arrays import Array
from shardline._base.errors import import_extra
from shardline._model.dinov2 import network, on_onnx
from shardline._model.dinov2.weights import HEAD_BIAS, HEAD_KERNEL, grid_of
from shardline._model.sizes import Size, image_shape
from shardline.loading import Batch

(onnxruntime,) = import_extra("train", "onnxruntime")


class Frozen:
    """Each thread runs one image at a time, so that no answer depends on an image's neighbours."""

    def __init__(
        self,
        weights: Mapping[str, Array],
        size: Size,
        blocks: Sequence[int],
        rounded: bool,
        threads: int = 0,
        is_brief: bool = False,
    ) -> None:
        """It gives features if `weights` has queries, and else each block's tokens in int16.

        If `rounded`, the blocks' weights multiply in int8, in 0.6 of the time. One that `is_brief`
        starts sooner and takes less memory, but is slower.
        """
        graph, width = on_onnx.Graph(weights, rounded), weights["patches/kernel"].shape[1]
        tokens = network.tokens(graph, graph.standardised_pixels(), size, width, blocks)
        if (bias := weights.get("reading0_queries/bias")) is not None:
            output = network.pooled(graph, tokens, size, width, len(bias))
        else:
            output = graph.stacked_in_steps(tokens)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.add_session_config_entry("session.disable_prepacking", str(int(is_brief)))
        self._apart = [*map(onnxruntime.OrtValue.ortvalue_from_numpy, graph.apart.values())]
        options.add_external_initializers(list(graph.apart), self._apart)
        model = graph.model((1, *image_shape(size)), output)
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._pool = ThreadPoolExecutor(threads or len(os.sched_getaffinity(0)))

    def __call__(self, images: Array) -> Array:
        return np.concatenate([*self._pool.map(self._answer, images)])

    def answers(self, batches: Iterable[Batch]) -> Iterator[list[Array]]:
        """The outputs, labels and record numbers of each batch."""
        return ([self(batch.images), batch.labels, batch.ids] for batch in batches)

    def _answer(self, image: Array) -> Array:
        return np.asarray(self._session.run(None, {"pixels": image[None]})[0])


def widened(tokens: Array) -> Array:
    """`Frozen`'s tokens, in float32."""
    values = tokens.astype(np.float32)
    values *= on_onnx.TOKEN_STEP
    return values


def attended(patches: Array, queries: Array) -> Array:
    """For each image and query, a share of each patch."""
    scores = np.ascontiguousarray((patches @ queries).transpose(0, 2, 1))
    shares = np.exp(np.maximum(scores - scores.max(axis=2, keepdims=True), -30))
    return np.asarray(shares / shares.sum(axis=2, keepdims=True))


def evidence(tokens: Array, weights: Mapping[str, Array], size: Size) -> Array:
    """From `Frozen`'s tokens: what each patch adds to the likeliest class's lead over the rest."""
    _, blocks, _, width = tokens.shape
    queries = np.array([weights[f"reading{block}_queries/kernel"] for block in range(blocks)])
    kernel = weights[HEAD_KERNEL].reshape(blocks, -1, width, len(weights[HEAD_BIAS]))
    maps = []
    for image in tokens:
        first, patches = np.split(widened(image), [1], axis=1)
        shares = attended(patches, queries)
        pooled = np.concatenate([first, np.einsum("bqp,bpw->bqw", shares, patches)], axis=1)
        logits = np.einsum("bqw,bqwc->c", pooled, kernel) + weights[HEAD_BIAS]
        lead = kernel[:, 1:, :, logits.argmax()] - kernel[:, 1:].mean(axis=3) * (len(logits) > 1)
        unusual = patches - patches.mean(axis=1, keepdims=True)
        maps.append((shares * np.einsum("bpw,bqw->bqp", unusual, lead)).sum(axis=(0, 1)))
    return np.reshape(maps, (-1, *grid_of(size)))
