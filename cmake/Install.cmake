# `cmake --install` gives the program, the libraries and find_package(shardline).
# With `--component python` it gives the native parts of the Python package instead.

include(CMakePackageConfigHelpers)

install(TARGETS shardline)
install(TARGETS engine EXPORT shardline)

# The headers that the manual names, and those that they include.
set(manual ${PROJECT_SOURCE_DIR}/docs/api/cpp.md)
file(READ ${manual} text)
string(REGEX MATCHALL "`[a-z_/]+\\.h`" pending "${text}")
list(TRANSFORM pending REPLACE "`" "")
set(installed "")
while(pending)
  list(POP_FRONT pending header)
  if(header IN_LIST installed)
    continue()
  endif()
  list(APPEND installed ${header})
  cmake_path(GET header PARENT_PATH folder)
  install(FILES cpp/shardline/${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/shardline/${folder})
  file(STRINGS cpp/shardline/${header} includes REGEX "^#include \"shardline/")
  list(TRANSFORM includes REPLACE ".*\"shardline/(.+)\".*" "\\1")
  list(APPEND pending ${includes})
endwhile()
# CMake runs again when one of them changes.
list(TRANSFORM installed PREPEND cpp/shardline/)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual} ${installed})

install(FILES LICENSE TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/shardline)
write_basic_package_version_file(shardline-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT shardline NAMESPACE shardline:: FILE shardline-targets.cmake
        DESTINATION ${package_folder})
install(FILES cmake/shardline-config.cmake ${PROJECT_BINARY_DIR}/shardline-config-version.cmake
        DESTINATION ${package_folder})

if(SHARDLINE_PYTHON)
  set(python COMPONENT python EXCLUDE_FROM_ALL)
  install(TARGETS shardline DESTINATION shardline/bin ${python})
  install(TARGETS _native DESTINATION shardline ${python})
  install(DIRECTORY ${PROJECT_BINARY_DIR}/stubs/ DESTINATION shardline ${python})
endif()
