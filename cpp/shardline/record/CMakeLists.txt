shardline_library(record USES shardline::base deps::protozero)
