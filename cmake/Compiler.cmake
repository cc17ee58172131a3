if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# We share a process with TensorFlow, which has its own copies of several of our libraries.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# Library headers cost far more to parse than our code, so a folder parses them once.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each folder as one unit")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# A fused multiply-add rounds differently, and shards must not depend on the CPU.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)

if(SHARDLINE_SANITIZE)
  add_compile_options(-g1 -fsanitize=${SHARDLINE_SANITIZE} -fno-sanitize-recover=all)
  add_compile_options(-Wno-deprecated-declarations)  # Clang finds them in libstdc++ 12.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${SHARDLINE_SANITIZE})
endif()
if(SHARDLINE_FUZZ)
  add_compile_options(-O1 -fsanitize=fuzzer-no-link)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()
