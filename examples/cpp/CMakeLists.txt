cmake_minimum_required(VERSION 3.25)
project(pack_and_load LANGUAGES CXX)

find_package(shardline 0.3 REQUIRED)

add_executable(pack_and_load pack_and_load.cc)
target_link_libraries(pack_and_load PRIVATE shardline::engine)

# Packages of ONNX Runtime put its headers in different folders.
find_path(ORT_HEADERS onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ORT_LIBRARY onnxruntime)
if(ORT_HEADERS AND ORT_LIBRARY)
  add_executable(classify classify.cc)
  target_include_directories(classify SYSTEM PRIVATE ${ORT_HEADERS})
  target_link_libraries(classify PRIVATE shardline::engine ${ORT_LIBRARY})
  # That library may bring a newer C++ library than the linker's.
  target_link_options(classify PRIVATE -Wl,--allow-shlib-undefined)
endif()
