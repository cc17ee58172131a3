"""DINOv2 as a graph for ONNX Runtime."""

from collections.abc import Mapping, Sequence

import numpy as np

from shardline._base.arrays import Array
from shardline._model.dinov2 import network, onnx_file
from shardline._model.dinov2.onnx_file import MICROSOFT, TYPES, Attribute

TOKEN_STEP = 1 / 256  # Tokens are kept in int16, as NumPy is slow to widen float16.
_LARGEST_WEIGHT = 63  # Without VNNI, sums of products of larger ones overflow.
_LEAST_APART = 1 << 16  # Bytes.


class Graph:
    def __init__(self, weights: Mapping[str, Array], rounded: bool) -> None:
        """If `rounded`, the blocks' weights multiply in int8."""
        self._weights, self._rounded = weights, rounded
        self.apart: dict[str, Array] = {}  # Large constants, which the model names but lacks.
        self._nodes: list[bytes] = []
        self._constants: list[bytes] = []

    def node(
        self, kind: str, *inputs: str | Array, domain: str = "", **attributes: Attribute
    ) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"node{len(self._nodes)}"
        self._nodes.append(onnx_file.node(kind, names, output, domain, attributes))
        return output

    def model(self, shape: Sequence[int], output: str) -> bytes:
        return onnx_file.model(self._nodes, self._constants, shape, output)

    def _constant(self, value: Array) -> str:
        name = f"constant{len(self._constants)}"
        if value.nbytes >= _LEAST_APART:
            self.apart[name] = np.ascontiguousarray(value)
        self._constants.append(onnx_file.tensor(name, value, name in self.apart))
        return name

    def standardised_pixels(self) -> str:
        pixels = self.node("Cast", "pixels", to=TYPES["float32"])
        mean, deviation = 255 * np.array([network.MEAN, network.DEVIATION], np.float32)
        return self.node("Div", self.node("Sub", pixels, mean), deviation)

    def stacked_in_steps(self, tokens: Sequence[str]) -> str:
        stacked = self.node("Unsqueeze", self.node("Concat", *tokens, axis=0), np.array([0]))
        ends = (np.array(end, np.float32) for end in (-32767, 32767))
        steps = self.node("Clip", self.scale(stacked, 1 / TOKEN_STEP), *ends)
        return self.node("Cast", steps, to=TYPES["int16"])

    def dense(self, x: str, name: str, width: int) -> str:
        if not (self._rounded and name.startswith("block")):
            return self.embed(x, name, width)
        kernel, bias = self._weights[f"{name}/kernel"], self._weights[f"{name}/bias"]
        steps = np.abs(kernel).max(axis=0) / _LARGEST_WEIGHT + np.float32(1e-12)
        whole = np.round(kernel / steps).astype(np.int8)
        return self.node("DynamicQuantizeMatMul", x, whole, steps, "", bias, domain=MICROSOFT)

    def embed(self, x: str, name: str, width: int) -> str:
        product = self.node("MatMul", x, self._weights[f"{name}/kernel"])
        return self.node("Add", product, self._weights[f"{name}/bias"])

    def norm(self, x: str, name: str) -> str:
        gamma, beta = self._weights[f"{name}/gamma"], self._weights[f"{name}/beta"]
        return self.node("LayerNormalization", x, gamma, beta, epsilon=network.EPSILON)

    def gelu(self, x: str) -> str:
        return self.node("Gelu", x, domain=MICROSOFT)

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
