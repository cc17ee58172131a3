cmake_minimum_required(VERSION 3.25)
project(pack_and_load LANGUAGES CXX)

find_package(shardline 0.2 REQUIRED)

add_executable(pack_and_load pack_and_load.cc)
target_link_libraries(pack_and_load PRIVATE shardline::engine)

find_package(onnxruntime QUIET)
if(onnxruntime_FOUND)
  add_executable(classify classify.cc)
  target_link_libraries(classify PRIVATE shardline::engine onnxruntime::onnxruntime)
endif()
