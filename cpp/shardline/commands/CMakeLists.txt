shardline_library(commands USES shardline::run shardline::audit deps::toml)
target_compile_definitions(shardline_commands PRIVATE TOML_HEADER_ONLY=0 TOML_SHARED_LIB=1)
shardline_optimize_less(shardline_commands)
