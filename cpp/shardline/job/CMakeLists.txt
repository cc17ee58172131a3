shardline_library(job USES shardline::advise shardline::audit deps::toml)
target_compile_definitions(shardline_job PRIVATE TOML_HEADER_ONLY=0 TOML_SHARED_LIB=1)
# Planning needs no speed, and is slow to optimise.
target_compile_options(shardline_job PRIVATE -O0)
