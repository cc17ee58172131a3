# `cmake --install` gives the program, the libraries and find_package(shardline).
# With `--component python` it gives the native parts of the Python package instead.

include(CMakePackageConfigHelpers)

install(TARGETS shardline)
install(TARGETS engine EXPORT shardline)
install(CODE "
  include([[${CMAKE_CURRENT_LIST_DIR}/Headers.cmake]])
  shardline_assemble_headers([[${PROJECT_SOURCE_DIR}/cpp]] [[${PROJECT_BINARY_DIR}/include]])")
install(DIRECTORY ${PROJECT_BINARY_DIR}/include/ TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/shardline)
write_basic_package_version_file(shardline-config-version.cmake COMPATIBILITY AnyNewerVersion)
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
