add_executable(plan_benchmark plan_benchmark.cc)
target_link_libraries(plan_benchmark PRIVATE shardline::pack)
