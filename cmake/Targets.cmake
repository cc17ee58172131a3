if(SHARDLINE_TESTS)
  enable_testing()
endif()

# Every folder's library, and every folder's tests.
add_library(engine INTERFACE)
add_custom_target(unit_tests)

# shardline_library(NAME [USES target...]) builds the current folder and its subfolders:
# *_test.cc into the test NAME_test, each *_fuzz.cc into a fuzzer, the rest into shardline::NAME.
function(shardline_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  file(GLOB_RECURSE tests CONFIGURE_DEPENDS *_test.cc)
  file(GLOB_RECURSE fuzzers CONFIGURE_DEPENDS *_fuzz.cc)
  list(FILTER sources EXCLUDE REGEX "_(test|fuzz)\\.cc$")

  add_library(shardline_${name} STATIC ${sources})
  add_library(shardline::${name} ALIAS shardline_${name})
  target_include_directories(shardline_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp>)
  target_compile_features(shardline_${name} PUBLIC cxx_std_20)
  target_link_libraries(shardline_${name} PUBLIC ${arg_USES})
  set_target_properties(shardline_${name} PROPERTIES EXPORT_NAME ${name})
  target_link_libraries(engine INTERFACE shardline::${name})
  install(TARGETS shardline_${name} EXPORT shardline INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

  if(SHARDLINE_TESTS AND tests)
    add_executable(${name}_test ${tests})
    target_link_libraries(${name}_test PRIVATE shardline::${name} deps::gtest deps::rapidcheck)
    # Optimising test code takes longer than running it.
    target_compile_options(${name}_test PRIVATE -O0)
    add_dependencies(unit_tests ${name}_test)
    add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1" TIMEOUT 600)
  endif()

  if(SHARDLINE_FUZZ)
    foreach(source IN LISTS fuzzers)
      cmake_path(GET source STEM fuzzer)
      add_executable(${fuzzer} ${source})
      target_link_libraries(${fuzzer} PRIVATE shardline::${name})
      target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
      set_target_properties(${fuzzer} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
    endforeach()
  endif()
endfunction()

# For code that needs no speed and is slow to optimise. Not -O0: the linker may pick this code's
# copy of a template, such as std::string's, for the engine too.
function(shardline_optimize_less target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endfunction()
