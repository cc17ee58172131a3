#pragma once

#include <string>

#include "shardline/audit/audit.h"

namespace shardline::audit {

// One HTML page that needs no other file and stays under 10 MB, or 20 MB with leads. What would not
// fit is counted. It reads the pictures that it shows from the shards again.
std::string FindingsAsPage(storage::Storage& storage, const Findings& findings);

}  // namespace shardline::audit
