shardline_library(audit USES shardline::pack)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page.html)
file(READ report/page.html page)
file(CONFIGURE OUTPUT page.inc CONTENT "R\"html(@page@)html\"" @ONLY)
target_include_directories(shardline_audit PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
