"""Small models, written in the many ways that users write them."""

import keras
from keras import layers, ops


def _start(size):
    return [
        keras.Input((size, size, 3)),
        layers.Rescaling(1 / 128, -1),
        layers.Conv2D(4, 3, use_bias=False),
    ]


def _pooled(size, *rest):
    return keras.Sequential([*_start(size), layers.GlobalAveragePooling2D(), *rest])


def _graph(size, rest):
    x = pixels = keras.Input((size, size, 3))
    for layer in _start(size)[1:]:
        x = layer(x)
    return keras.Model(pixels, rest(x))


def plain(n, size):
    return _pooled(size, layers.Dense(n))


def two_convolutions(n, size):
    rest = [layers.Conv2D(4, 3, use_bias=False), layers.GlobalAveragePooling2D(), layers.Dense(n)]
    return keras.Sequential([*_start(size), *rest])


def flat(n, size):
    return keras.Sequential([*_start(size), layers.Flatten(), layers.Dense(n)])


def blank(n, size):
    start = [*_start(size)[:2], layers.GlobalAveragePooling2D()]
    return keras.Sequential([*start, layers.Dense(n, kernel_initializer="zeros")])


def normalised(n, size):
    middle = [layers.BatchNormalization(), layers.Activation("tanh")]
    return keras.Sequential(
        [*_start(size), *middle, layers.GlobalAveragePooling2D(), layers.Dense(n)]
    )


def too_loud_for_float16(n, size):
    start = [keras.Input((size, size, 3)), layers.GlobalAveragePooling2D()]
    return keras.Sequential([*start, layers.Rescaling(10000.0), layers.Dense(n)])


# Each of these has the weights of `plain`, and then squashes its logits.


def softmax_activation(n, size):
    return _pooled(size, layers.Dense(n, activation="softmax"))


def softmax_by_another_name(n, size):
    return _pooled(size, layers.Dense(n, activation=lambda x: ops.exp(ops.log_softmax(x))))


def softmax_layer(n, size):
    return _pooled(size, layers.Dense(n), layers.Softmax())


def softmax_then_cast(n, size):
    cast = layers.Activation("linear", dtype="float32")
    return _pooled(size, layers.Dense(n, activation="softmax"), cast)


def softmax_lambda(n, size):
    return _pooled(size, layers.Dense(n), layers.Lambda(lambda x: ops.softmax(x)))


def softmax_op(n, size):
    return _graph(size, lambda x: ops.softmax(layers.Dense(n)(ops.mean(x, axis=(1, 2)))))


def sigmoid_op(n, size):
    return _graph(size, lambda x: ops.sigmoid(layers.Dense(n)(ops.mean(x, axis=(1, 2)))))


def softmax_within(n, size):
    return keras.Sequential([keras.Input((size, size, 3)), softmax_op(n, size)])


class Finished(keras.Model):
    def __init__(self, body, finish):
        super().__init__()
        self.body, self.finish = body, finish

    def call(self, pixels, training=False):
        return self.finish(self.body(pixels))


def softmax_in_call(n, size):
    return Finished(plain(n, size), ops.softmax)


def softmax_out_of_reach(n, size):
    return Finished(plain(n, size), lambda logits: ops.softmax(2 * logits))


def two_outputs(n, size):
    return Finished(plain(n, size), lambda logits: [logits, logits[:, 0]])


# In these the head is not the last layer that was made.


class Gated(keras.Model):
    def __init__(self, n, head_first=True):
        super().__init__()
        made = {"head": layers.Dense(n), "stem": layers.Dense(n)}
        for name in sorted(made, reverse=not head_first):
            setattr(self, name, made[name])
        self.spare = layers.Dense(n)
        self.gate = layers.Dense(n, activation="sigmoid")

    def call(self, pixels, training=False):
        x = self.stem(ops.mean(pixels / 255, axis=(1, 2)))
        logits = self.head(x * self.gate(x))
        self.spare(x)  # It runs last, for nothing.
        return logits


def gated(n):
    return Gated(n)


class OwnMatrix(keras.Model):
    def __init__(self, n):
        super().__init__()
        self.prototypes = self.add_weight((4, n), "zeros")
        self.stem = layers.Dense(4)

    def call(self, pixels):
        return ops.matmul(self.stem(ops.mean(pixels / 255, axis=(1, 2))), self.prototypes)


def own_matrix(n):
    return OwnMatrix(n)


def normalised_logits(n, size):
    return _pooled(size, layers.Dense(n), layers.Dense(n), layers.BatchNormalization())


def convolutional_head(n, size):
    return keras.Sequential([*_start(size), layers.Conv2D(n, 1), layers.GlobalAveragePooling2D()])


# These have behaviour that Keras's own training gives them.


class Jitter(layers.Layer):
    def call(self, x, training=False):
        return x + keras.random.normal(ops.shape(x)) if training else x


def unseeded(n, size):
    return _pooled(size, Jitter(), layers.Dense(n))


def constrained(n, size):
    return _pooled(size, layers.Dense(n, kernel_constraint="non_neg"))


def shared_normalisation(n, size):
    shared = layers.BatchNormalization()
    left, right = (keras.Sequential([layers.Rescaling(0.0, by), shared]) for by in (2.0, 4.0))
    return _graph(size, lambda x: layers.Dense(n)(ops.mean(left(x) + right(x), axis=(1, 2))))


class Tokens(layers.Layer):
    def build(self, shape):
        self.class_token = self.add_weight((1, 1, shape[-1]), "ones")
        self.places = self.add_weight(shape[1:], "ones", name="position_embedding")

    def call(self, x):
        return x + self.class_token + self.places


def attention(n, size):
    def rest(x):
        x = Tokens()(layers.Reshape((-1, 4))(x))
        x = layers.MultiHeadAttention(2, 2, bias_initializer="ones")(x, x)
        return layers.Dense(n)(ops.mean(x, axis=1))

    return _graph(size, rest)


def synchronised(n, size):
    """Replicas take turns in its first normalisation, and so overlap in all that follows."""
    constant = [layers.Rescaling(0.0, 3.0), layers.BatchNormalization()]
    last = [Jitter(), layers.Dense(n, activation="softmax")]
    return _pooled(size, layers.BatchNormalization(synchronized=True), *constant, *last)


def with_tensorflow_ops(num_classes, size):
    import tensorflow as tf

    pixels = keras.Input((size, size, 3))
    mean = keras.layers.Lambda(lambda x: tf.reduce_mean(x, [1, 2]), output_shape=(3,))(pixels)
    return keras.Model(pixels, keras.layers.Dense(num_classes)(mean))
