shardline_library(storage USES shardline::base)
