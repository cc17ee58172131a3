"""The loader in TensorFlow: either engine as a `tf.data.Dataset`, and the tf engine itself."""
