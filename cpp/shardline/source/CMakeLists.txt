shardline_library(source USES shardline::dataset shardline::options deps::archive deps::pcre2)
