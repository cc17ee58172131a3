shardline_library(predict USES shardline::pack shardline::loader)
