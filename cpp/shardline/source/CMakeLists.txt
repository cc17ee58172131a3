shardline_library(source USES shardline::dataset shardline::options deps::pcre2)
