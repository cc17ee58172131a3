#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/command.h"

namespace shardline::cli {

// ". Did you mean --FLAG?", or empty.
std::string SuggestFlag(const CLI::App& command, std::string_view typed);

// Names the first command or flag in `arguments` that does not exist, and what was likely meant.
std::optional<std::string> FindSlip(const CLI::App& program,
                                    const std::vector<std::string>& arguments);

}  // namespace shardline::cli
