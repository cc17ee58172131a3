"""The built-in networks. Each maps normalised images to one feature vector."""

import keras
from keras import layers

from shardline._model.sizes import Size, image_shape, sides


def small(size: Size) -> keras.Model:
    """Four convolutions and 240,000 weights, for a CPU and small images."""
    images = keras.Input(image_shape(size))
    x = _conv(images, 32, 3, stride=2 if min(sides(size)) >= 128 else 1)
    for width in (64, 128, 128):
        # Pooling first leaves normalisation a quarter of the work, which on a CPU is much of it.
        x = layers.ReLU()(_batch_norm(layers.MaxPooling2D(padding="same")(x)))
        x = _conv(x, width, 3)
    x = layers.ReLU()(_batch_norm(x))
    return keras.Model(images, layers.GlobalAveragePooling2D()(x), name="small")


def resnet50_v1_5(size: Size) -> keras.Model:
    """ResNet-50 with the stride on each block's 3x3 convolution. Keras's own is v1."""
    images = keras.Input(image_shape(size))
    x = layers.ReLU()(_batch_norm(_conv(images, 64, 7, stride=2)))
    x = layers.MaxPooling2D(3, strides=2)(layers.ZeroPadding2D(1)(x))
    for width, blocks, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for block in range(blocks):
            x = _bottleneck(x, width, stride if block == 0 else 1)
    return keras.Model(images, layers.GlobalAveragePooling2D()(x), name="resnet50_v1_5")


def _bottleneck(x: keras.KerasTensor, width: int, stride: int) -> keras.KerasTensor:
    shortcut = x if x.shape[-1] == 4 * width else _batch_norm(_conv(x, 4 * width, 1, stride))
    x = layers.ReLU()(_batch_norm(_conv(x, width, 1)))
    x = layers.ReLU()(_batch_norm(_conv(x, width, 3, stride)))
    # Each block starts as the identity, which keeps large batches stable.
    x = _batch_norm(_conv(x, 4 * width, 1), scale="zeros")
    return layers.ReLU()(x + shortcut)


def _conv(x: keras.KerasTensor, width: int, kernel: int, stride: int = 1) -> keras.KerasTensor:
    if stride > 1 and kernel > 1:
        x = layers.ZeroPadding2D(kernel // 2)(x)  # With a stride, "same" pads one side more.
    return layers.Conv2D(
        width,
        kernel,
        stride,
        padding="same" if stride == 1 else "valid",
        use_bias=False,
        kernel_initializer=keras.initializers.VarianceScaling(2.0, "fan_out"),
    )(x)


def _batch_norm(x: keras.KerasTensor, scale: str = "ones") -> keras.KerasTensor:
    return layers.BatchNormalization(epsilon=1e-5, gamma_initializer=scale)(x)
