"""KerasHub's backbones that have no classifier, such as DINOv2, SigLIP and CLIP."""

import keras
from keras import ops


def pooled(backbone: keras.Model, shape: tuple[int, int, int]) -> keras.Model:
    """From scaled images to one vector. A text tower is left out."""
    images = keras.Input(shape)
    if hasattr(backbone, "get_vision_embeddings"):
        return keras.Model(images, backbone.get_vision_embeddings(images))
    output = keras.tree.flatten(backbone(keras.tree.pack_sequence_as(backbone.input, [images])))[-1]
    if len(output.shape) == 3:
        # The class token beside the mean patch, as in DINOv2's own linear evaluation.
        patches = output[:, 1 + getattr(backbone, "num_register_tokens", 0) :]
        output = ops.concatenate([output[:, 0], ops.mean(patches, axis=1)], axis=1)
    elif len(output.shape) == 4:
        output = keras.layers.GlobalAveragePooling2D()(output)
    return keras.Model(images, output)


def image_input(backbone: keras.Model) -> keras.KerasTensor:
    images = [tensor for tensor in backbone.inputs if len(tensor.shape) == 4]
    alone = len(backbone.inputs) == 1 or hasattr(backbone, "get_vision_embeddings")
    if not (images and alone):
        raise ValueError(f"{type(backbone).__name__} does not work on images alone")
    return images[0]
