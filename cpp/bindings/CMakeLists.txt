find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
nanobind_add_module(_native NB_SUPPRESS_WARNINGS NB_DOMAIN shardline ${sources})
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)
target_link_libraries(_native PRIVATE shardline::pack shardline::loader shardline::predict)
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic)
install(TARGETS _native LIBRARY DESTINATION shardline COMPONENT python)
