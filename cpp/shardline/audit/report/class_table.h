#pragma once

#include <string>

#include "shardline/audit/audit.h"

namespace shardline::audit {

// The page's section on classes: counts and sample pictures, in at most 7 MB.
std::string ClassTable(storage::Storage& storage, const Findings& findings);

}  // namespace shardline::audit
