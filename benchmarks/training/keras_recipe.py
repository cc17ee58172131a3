"""Transfer learning as Keras's guide has it, for default_model.py. Prints the test accuracy.

    python keras_recipe.py FOLDERS OUTPUT

It has the same backbone, size, pooling and oneDNN as `shardline run`.
"""

import os
import sys


def main(folders: str, output: str) -> None:
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
    import keras
    import keras_hub
    import tensorflow as tf

    train, test = (
        keras.utils.image_dataset_from_directory(
            f"{folders}/{split}", image_size=(112, 112), crop_to_aspect_ratio=True
        )
        for split in ("train", "test")
    )
    backbone = keras_hub.models.Backbone.from_preset(
        "hf://facebook/dinov2-small", image_shape=(112, 112, 3)
    )
    backbone.trainable = False
    pixels = keras.Input((112, 112, 3))
    scaled = keras.layers.Normalization(
        mean=[123.675, 116.28, 103.53], variance=[58.395**2, 57.12**2, 57.375**2]
    )(pixels)
    tokens = backbone({"images": scaled}, training=False)
    features = keras.ops.concatenate([tokens[:, 0], keras.ops.mean(tokens[:, 1:], axis=1)], axis=1)
    model = keras.Model(pixels, keras.layers.Dense(len(train.class_names))(features))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", loss, metrics=["accuracy"])
    model.fit(train.cache().prefetch(tf.data.AUTOTUNE), epochs=10, verbose=0)
    _, accuracy = model.evaluate(test, verbose=0)
    model.export(output, verbose=False)
    print(accuracy)


if __name__ == "__main__":
    main(*sys.argv[1:])
