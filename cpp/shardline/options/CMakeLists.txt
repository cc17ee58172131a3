shardline_library(options USES shardline::storage)
