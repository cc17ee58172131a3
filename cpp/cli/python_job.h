#pragma once

#include <string>

#include "shardline/base/json.h"

namespace shardline::cli {

// The job description {"version": 1, "command": `command`, "json": --json, ...`sections`}.
Json DescribeJob(const std::string& command, const Json& sections);

// Becomes `python -m shardline.job DESCRIPTION`, so signals and the exit status are Python's.
[[noreturn]] void HandToPython(const Json& description);

}  // namespace shardline::cli
