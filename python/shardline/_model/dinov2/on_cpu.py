"""A frozen DINOv2 in ONNX Runtime, which on a CPU is faster than TensorFlow, and has int8."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from shardline._base.arrays import Array
from shardline._base.errors import import_extra
from shardline._model.dinov2 import network
from shardline._model.sizes import Size, image_shape
from shardline.loading import Batch

onnx, onnxruntime = import_extra("train", "onnx", "onnxruntime")

_MICROSOFT = "com.microsoft"
_LARGEST_WEIGHT = 63  # Without VNNI, sums of products of larger ones overflow.


class Frozen:
    """Each thread runs one image at a time, so that no answer depends on an image's neighbours."""

    def __init__(
        self, weights: Mapping[str, Array], size: Size, blocks: Sequence[int], rounded: bool
    ) -> None:
        """It gives features if `weights` has queries, and else each block's tokens in float16.

        If `rounded`, the blocks' weights multiply in int8, in under half the time.
        """
        graph, width = _Graph(weights, rounded), weights["patches/kernel"].shape[1]
        mean, deviation = 255 * np.array([network.MEAN, network.DEVIATION], np.float32)
        pixels = graph.node("Cast", "pixels", to=onnx.TensorProto.FLOAT)
        images = graph.node("Div", graph.node("Sub", pixels, mean), deviation)
        tokens = network.tokens(graph, images, size, width, blocks)
        if (bias := weights.get("reading0_queries/bias")) is not None:
            output = network.pooled(graph, tokens, size, width, len(bias))
        else:
            stacked = graph.node("Unsqueeze", graph.node("Concat", *tokens, axis=0), np.array([0]))
            output = graph.node("Cast", stacked, to=onnx.TensorProto.FLOAT16)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        model = graph.model((1, *image_shape(size)), output)
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def answers(self, batches: Iterable[Batch], threads: int = 0) -> Iterator[list[Array]]:
        """The outputs, labels and record numbers of each batch."""

        def answer(image: Array) -> Array:
            return np.asarray(self._session.run(None, {"pixels": image[None]})[0][0])

        with ThreadPoolExecutor(threads or len(os.sched_getaffinity(0))) as pool:
            for batch in batches:
                yield [np.stack([*pool.map(answer, batch.images)]), batch.labels, batch.ids]


class _Graph:
    def __init__(self, weights: Mapping[str, Array], rounded: bool) -> None:
        self._weights, self._rounded = weights, rounded
        self._nodes: list[object] = []
        self._constants: list[object] = []

    def node(self, kind: str, *inputs: str | Array, domain: str = "", **attributes: object) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"node{len(self._nodes)}"
        self._nodes.append(
            onnx.helper.make_node(kind, names, [output], domain=domain, **attributes)
        )
        return output

    def model(self, shape: Sequence[int], output: str) -> bytes:
        make = onnx.helper
        pixels = make.make_tensor_value_info("pixels", onnx.TensorProto.UINT8, shape)
        outputs = [make.make_empty_tensor_value_info(output)]
        graph = make.make_graph(self._nodes, "dinov2", [pixels], outputs, self._constants)
        sets = [make.make_opsetid("", 17), make.make_opsetid(_MICROSOFT, 1)]
        return bytes(make.make_model(graph, ir_version=8, opset_imports=sets).SerializeToString())

    def _constant(self, value: Array) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(onnx.numpy_helper.from_array(value, name))
        return name

    def dense(self, x: str, name: str, width: int) -> str:
        if not (self._rounded and name.startswith("block")):
            return self.embed(x, name, width)
        kernel, bias = self._weights[f"{name}/kernel"], self._weights[f"{name}/bias"]
        steps = np.abs(kernel).max(axis=0) / _LARGEST_WEIGHT + np.float32(1e-12)
        whole = np.round(kernel / steps).astype(np.int8)
        return self.node("DynamicQuantizeMatMul", x, whole, steps, "", bias, domain=_MICROSOFT)

    def embed(self, x: str, name: str, width: int) -> str:
        product = self.node("MatMul", x, self._weights[f"{name}/kernel"])
        return self.node("Add", product, self._weights[f"{name}/bias"])

    def norm(self, x: str, name: str) -> str:
        gamma, beta = self._weights[f"{name}/gamma"], self._weights[f"{name}/beta"]
        return self.node("LayerNormalization", x, gamma, beta, epsilon=network.EPSILON)

    def gelu(self, x: str) -> str:
        return self.node("Gelu", x, domain=_MICROSOFT)

    def softmax(self, x: str) -> str:
        return self.node("Softmax", x)

    def add(self, x: str, y: str) -> str:
        return self.node("Add", x, y)

    def scale(self, x: str, factor: float) -> str:
        return self.node("Mul", x, np.array(factor, np.float32))

    def matmul(self, x: str, y: str) -> str:
        return self.node("MatMul", x, y)

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, np.array([1, *shape]))

    def transpose(self, x: str, *axes: int) -> str:
        return self.node("Transpose", x, perm=[0, *(axis + 1 for axis in axes)])

    def pad(self, x: str, *margins: tuple[int, int]) -> str:
        return self.node("Pad", x, np.array([(0, 0), *margins]).T.flatten())

    def rows(self, x: str, start: int, stop: int) -> str:
        return self.node("Slice", x, np.array([start]), np.array([stop]), np.array([1]))

    def join(self, *parts: str) -> str:
        return self.node("Concat", *parts, axis=1)
