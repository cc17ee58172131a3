#pragma once

#include <CLI/CLI.hpp>

#include "shardline/job/command.h"

namespace shardline::cli {

// Adds the command, with a flag for each option that it declares. Parsing puts what was typed
// into `arguments`, unchecked.
void AddCommand(CLI::App& program, const job::CommandInfo& command, Json& arguments);

}  // namespace shardline::cli
