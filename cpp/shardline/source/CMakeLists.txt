shardline_library(source USES shardline::dataset deps::pcre2)
