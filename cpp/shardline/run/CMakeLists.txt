shardline_library(run USES shardline::advise shardline::pack)
shardline_optimize_less(shardline_run)
