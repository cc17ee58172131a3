shardline_library(base USES Threads::Threads deps::fmt deps::json deps::xxhash deps::isal deps::utf8proc
                            deps::nettle)
target_compile_definitions(shardline_base PRIVATE SHARDLINE_VERSION="${PROJECT_VERSION}")
