shardline_library(source USES shardline::dataset)
