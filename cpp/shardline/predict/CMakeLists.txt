shardline_library(predict USES shardline::source shardline::loader)
