"""What follows training: the SavedModel, other exports, prediction and evaluation.

conversion/, evaluation/ and prediction/ use graph/ and answers.py, and never each other.
"""
