add_executable(plan_benchmark packing/plan_benchmark.cc)
target_link_libraries(plan_benchmark PRIVATE shardline::pack)

add_executable(match_benchmark auditing/match_benchmark.cc)
target_link_libraries(match_benchmark PRIVATE shardline::audit)

add_executable(seen_benchmark auditing/seen_benchmark.cc)
target_link_libraries(seen_benchmark PRIVATE shardline::audit)

add_executable(augment_benchmark loading/augment_benchmark.cc)
target_link_libraries(augment_benchmark PRIVATE shardline::image)

add_executable(engine_benchmark interfaces/engine_benchmark.cc)
target_link_libraries(engine_benchmark PRIVATE shardline::audit shardline::loader shardline::pack)
