#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "shardline/audit/audit.h"
#include "shardline/base/json/json_fwd.h"

namespace shardline::audit {

struct Total {
  std::string_view key;  // As --fail-on takes it.
  std::size_t count = 0;
  std::string meaning;  // What is counted, in words that follow the number.
};

// One for each kind of finding, the gravest first.
std::vector<Total> Totals(const Findings& findings);

Json FindingsAsJson(const Findings& findings);
std::string FindingsAsText(const Findings& findings);

}  // namespace shardline::audit
