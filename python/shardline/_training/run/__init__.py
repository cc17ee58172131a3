"""The stages of training, and their loop."""
