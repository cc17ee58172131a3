shardline_library(image USES shardline::base deps::highway deps::jpeg deps::png)
