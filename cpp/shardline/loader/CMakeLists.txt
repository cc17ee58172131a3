shardline_library(loader USES shardline::dataset)
