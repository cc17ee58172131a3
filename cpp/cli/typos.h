#pragma once

#include <optional>
#include <string>
#include <vector>

namespace shardline::cli {

// Names the first command or flag in `words` that does not exist, and what was likely meant.
std::optional<std::string> FindTypo(const std::vector<std::string>& words);

}  // namespace shardline::cli
