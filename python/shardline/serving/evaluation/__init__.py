"""`shardline evaluate`, and the comparison of runs."""
