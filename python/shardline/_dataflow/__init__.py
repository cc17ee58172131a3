"""Runs Beam pipelines, here or on Dataflow. Needs the `beam` extra."""
