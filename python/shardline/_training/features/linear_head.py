"""A classifier seen as a backbone and one linear layer."""

from dataclasses import dataclass

import numpy as np
from keras import ops

from shardline._base.arrays import Array, Tensor
from shardline._model.classifier import Classifier
from shardline._model.sizes import Size, image_shape

_WIDEST = 16_384  # Beyond it, features are no smaller than the images.


@dataclass(frozen=True)
class LinearHead:
    classifier: Classifier
    backbone: Classifier  # From images to features. It takes the same weights.
    kernel: int  # Positions among those weights.
    bias: int
    probe: Array  # The features of a fixed image.

    @classmethod
    def find(cls, classifier: Classifier, size: Size) -> "LinearHead | None":
        """None unless running the model shows that its logits are such a layer's."""
        weights = classifier.network.get_weights()
        if len(classifier.head_layers()) != 1 or len(classifier.head) != 2:
            return None
        kernel, bias = sorted(classifier.head, key=lambda i: -weights[i].ndim)
        shape = weights[kernel].shape
        if len(shape) < 2 or weights[bias].shape != shape[-1:] or np.prod(shape[:-1]) > _WIDEST:
            return None

        both = classifier.with_embeddings(pooled=False)
        random = np.random.default_rng(0)
        image = random.integers(0, 256, (1, *image_shape(size)), np.uint8)
        for i in (kernel, bias):  # Zeros would pass any test.
            weights[i] = random.normal(size=weights[i].shape).astype(weights[i].dtype)
        answer = ops.convert_to_numpy(both.infer(weights, image))[0]
        classes = len(weights[bias])
        probe, logits = answer[:-classes], answer[-classes:]
        matrix = weights[kernel].reshape(-1, classes)
        tolerance = 0.05 * np.abs(logits).max()  # The layer may compute in 16 bits.
        if len(matrix) != len(probe) or not np.allclose(
            probe @ matrix + weights[bias], logits, rtol=0, atol=tolerance
        ):
            return None
        backbone = classifier.with_function(
            lambda x, training: both.function(x, training)[:, :-classes]
        )
        return cls(classifier, backbone, kernel, bias, probe)

    @property
    def width(self) -> int:
        return len(self.probe)

    def on_features(self) -> Classifier:
        """From features to logits. It takes the classifier's weights."""
        kernel, bias = (self.classifier.network.weights[i] for i in (self.kernel, self.bias))

        def logits(features: Tensor, training: bool) -> Tensor:
            return ops.matmul(features, ops.reshape(kernel, (self.width, -1))) + bias

        return self.classifier.with_function(logits, scaling=lambda features: features)
