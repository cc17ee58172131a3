#pragma once

#include "shardline/base/json/json.h"

namespace shardline::cli {

// Becomes a Python that runs `shardline.job`, so signals and the exit status are Python's.
[[noreturn]] void HandToPython(const Json& description);

}  // namespace shardline::cli
