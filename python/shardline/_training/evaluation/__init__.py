"""Scores a model's answers."""
