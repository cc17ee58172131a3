"""What follows training: the SavedModel, other exports, prediction and evaluation."""
