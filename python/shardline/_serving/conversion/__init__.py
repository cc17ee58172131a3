"""`shardline export`: a trained model in other formats, checked against the original."""
