"""What Python does for the commands that train or compute features."""
