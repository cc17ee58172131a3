#pragma once

// From the engine's suggestions to whole commands.

#include <string>
#include <string_view>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/base/json/json_fwd.h"
#include "shardline/options/option_list.h"

namespace shardline::commands {

// `shardline` and these arguments, quoted for a POSIX shell and safe to show on a terminal.
std::string AsShellLine(const std::vector<std::string>& arguments);

// The command as it was typed or configured. It is JSON so that a job description can carry it.
Json TypedCommand(std::string_view name, const options::OptionList& options);

// Drops those that change nothing, fills in the arguments of the rest, and returns them as lines to
// follow a message.
std::string SpellOut(const Json& typed, Suggestions& suggestions);

}  // namespace shardline::commands
