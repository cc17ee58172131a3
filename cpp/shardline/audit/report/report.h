#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "shardline/audit/audit.h"
#include "shardline/base/json/json_fwd.h"

namespace shardline::audit {

// One for each kind of finding, the gravest first.
std::vector<Total> Totals(const Findings& findings);

Json FindingsAsJson(const Findings& findings);
std::string FindingsAsText(const Findings& findings);

}  // namespace shardline::audit
