#pragma once

// What --help prints. It all comes from the commands' declarations.

#include <string>

#include "shardline/commands/command.h"

namespace shardline::cli {

std::string ProgramHelp();

// The examples and the common options come first, and then the other options by their headings.
std::string CommandHelp(const commands::CommandInfo& command, bool is_whole);

}  // namespace shardline::cli
