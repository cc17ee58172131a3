shardline_library(image USES shardline::base deps::highway deps::jpeg deps::png deps::webp deps::gif
                             deps::lcms deps::heif deps::tiff ${CMAKE_DL_LIBS})

if(TARGET image_test)
  target_compile_definitions(image_test PRIVATE SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")
endif()

# Highway compiles this file once per instruction set, by including it again.
set_source_files_properties(kernels.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
