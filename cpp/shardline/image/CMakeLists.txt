shardline_library(image USES shardline::base deps::highway deps::jpeg deps::png deps::webp deps::gif
                             deps::deflate deps::isal deps::lcms deps::heif deps::tiff ${CMAKE_DL_LIBS})

# These targets add compile time and no speed. Highway's inline functions depend on the list, so
# every file that includes Highway must see the same one.
set(highway_targets "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_DL)")
target_compile_definitions(shardline_image PRIVATE ${highway_targets})

if(TARGET image_test)
  target_compile_definitions(image_test PRIVATE ${highway_targets}
                                                SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")
endif()

# Highway compiles these files once per instruction set, by including them again.
set_source_files_properties(kernels.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(augment/kernels.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(SHARDLINE_TESTS)
  add_executable(augment_driver ${PROJECT_SOURCE_DIR}/tests/helpers/drivers/augment_driver.cc)
  target_link_libraries(augment_driver PRIVATE shardline::image)
  target_compile_options(augment_driver PRIVATE -O0)
endif()
