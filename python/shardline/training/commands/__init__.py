"""The trainer's entry points."""
