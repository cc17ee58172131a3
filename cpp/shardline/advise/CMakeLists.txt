shardline_library(advise USES shardline::dataset shardline::options)

# The program carries the catalogue inside it.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS hardware/catalogue.json)
file(READ hardware/catalogue.json catalogue)
file(CONFIGURE OUTPUT catalogue.inc CONTENT "R\"json(@catalogue@)json\"" @ONLY)
target_include_directories(shardline_advise PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
