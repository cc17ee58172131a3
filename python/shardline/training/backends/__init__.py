"""What places and runs the step on a framework. The arithmetic is in `shardline.training.step`."""
