"""`shardline evaluate`."""
