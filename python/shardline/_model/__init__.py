"""From --model to a classifier that is a pure function of its weights, and to a SavedModel."""
