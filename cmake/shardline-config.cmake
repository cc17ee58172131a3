# find_package(shardline) defines shardline::engine, and shardline::FOLDER for each part of it.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/shardline-targets.cmake)
