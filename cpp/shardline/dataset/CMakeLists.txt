shardline_library(dataset USES shardline::storage shardline::record shardline::image deps::zlib)
