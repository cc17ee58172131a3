#include <nanobind/nanobind.h>
#include <nanobind/stl/string_view.h>

#include "shardline/base/version.h"

NB_MODULE(_native, module) { module.attr("VERSION") = shardline::Version(); }
