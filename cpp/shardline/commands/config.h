#pragma once

#include "shardline/commands/command.h"

namespace shardline::commands {

// Adds the settings of the TOML file that the argument "config" names, if there is one. The
// other arguments win. Top-level keys serve every command that has the option. A table such as
// [pack] serves that command, and those that are built on it.
Json WithConfig(storage::Storage& storage, const CommandInfo& command, const Json& arguments);

}  // namespace shardline::commands
