# Finds every library as deps::NAME, and names all that are missing in one message.

find_package(Threads REQUIRED)
set(missing_packages "")

# shardline_dependency(NAME APT package HEADER header [LIBRARIES name...])
function(shardline_dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "APT;HEADER" "LIBRARIES")
  find_path(${name}_INCLUDE_DIR ${arg_HEADER})
  set(paths "")
  foreach(library IN LISTS arg_LIBRARIES)
    find_library(${library}_LIBRARY ${library})
    list(APPEND paths ${${library}_LIBRARY})
  endforeach()
  if("${${name}_INCLUDE_DIR};${paths}" MATCHES "NOTFOUND")
    set(missing_packages "${missing_packages} ${arg_APT}" PARENT_SCOPE)
    return()
  endif()
  add_library(deps::${name} INTERFACE IMPORTED)
  target_include_directories(deps::${name} INTERFACE ${${name}_INCLUDE_DIR})
  target_link_libraries(deps::${name} INTERFACE ${paths})
endfunction()

shardline_dependency(fmt APT libfmt-dev HEADER fmt/format.h LIBRARIES fmt)
shardline_dependency(json APT nlohmann-json3-dev HEADER nlohmann/json.hpp)
shardline_dependency(xxhash APT libxxhash-dev HEADER xxhash.h LIBRARIES xxhash)
shardline_dependency(isal APT libisal-dev HEADER isa-l/crc.h LIBRARIES isal)
shardline_dependency(utf8proc APT libutf8proc-dev HEADER utf8proc.h LIBRARIES utf8proc)
shardline_dependency(protozero APT libprotozero-dev HEADER protozero/pbf_reader.hpp)
shardline_dependency(cli11 APT libcli11-dev HEADER CLI/CLI.hpp)

shardline_dependency(highway APT libhwy-dev HEADER hwy/highway.h LIBRARIES hwy)
shardline_dependency(jpeg APT libjpeg-dev HEADER jpeglib.h LIBRARIES jpeg)
shardline_dependency(png APT libpng-dev HEADER png.h LIBRARIES png)

if(SHARDLINE_TESTS)
  shardline_dependency(gtest APT libgmock-dev HEADER gmock/gmock.h LIBRARIES gmock_main gmock gtest)
  shardline_dependency(rapidcheck APT librapidcheck-dev HEADER rapidcheck.h LIBRARIES rapidcheck)
endif()

if(missing_packages)
  message(FATAL_ERROR "Libraries are missing. Install them with:\n"
                      "  sudo apt-get install${missing_packages}\n")
endif()
