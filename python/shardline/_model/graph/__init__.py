"""The SavedModel, in stock TensorFlow ops."""
