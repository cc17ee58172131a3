#pragma once

#include <CLI/CLI.hpp>

#include <optional>
#include <string>
#include <vector>

#include "shardline/commands/command.h"

namespace shardline::cli {

// Adds the command, with a flag for each option that it declares. Parsing puts what was typed
// into `arguments`, unchecked.
void AddCommand(CLI::App& program, const commands::CommandInfo& command, Json& arguments);

// Names the first command or flag in `words` that does not exist, and what was likely meant.
std::optional<std::string> FindTypo(const std::vector<std::string>& words);

}  // namespace shardline::cli
