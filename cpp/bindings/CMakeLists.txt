execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
nanobind_add_module(_native NB_SUPPRESS_WARNINGS NB_DOMAIN shardline ${sources})
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)
target_link_libraries(_native PRIVATE shardline::commands shardline::loader shardline::predict)
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic)
add_custom_command(
  TARGET _native POST_BUILD
  COMMAND ${Python_EXECUTABLE} -m nanobind.stubgen --quiet --recursive --module _native
          --import $<TARGET_FILE_DIR:_native> --output-dir ${PROJECT_BINARY_DIR}/stubs
  # The module was imported outside its package.
  COMMAND sed -i "s/^from _native /from . /" ${PROJECT_BINARY_DIR}/stubs/_native/__init__.pyi
  VERBATIM)
