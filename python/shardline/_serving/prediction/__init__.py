"""`shardline predict`, here or on Beam."""
