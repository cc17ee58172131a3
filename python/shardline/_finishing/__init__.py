"""From a run's last checkpoint to its scores, its model, the comparison and the report."""
