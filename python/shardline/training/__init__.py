"""Training, evaluation and prediction. Only `predict` needs the native module."""
