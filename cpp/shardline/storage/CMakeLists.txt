shardline_library(storage USES shardline::base deps::curl deps::zlib)

if(SHARDLINE_TESTS)
  add_executable(storage_driver ${PROJECT_SOURCE_DIR}/tests/helpers/drivers/storage_driver.cc)
  target_link_libraries(storage_driver PRIVATE shardline::storage)
  target_compile_options(storage_driver PRIVATE -O0)
endif()
