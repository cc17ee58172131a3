file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(shardline ${sources})
target_link_libraries(shardline PRIVATE shardline::job deps::cli11)
# Parsing flags needs no speed, and CLI11 is slow to optimise.
target_compile_options(shardline PRIVATE -O0)
set_target_properties(shardline PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
