shardline_library(pack USES shardline::source)
