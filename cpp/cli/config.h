#pragma once

#include <CLI/CLI.hpp>

#include <string>
#include <vector>

namespace shardline::cli {

// Puts the settings of a --config file in front of the command's own flags, which therefore win.
// A key is a flag's name. Top-level keys serve every command that has the flag; a table such as
// [pack] serves that command, and `run` and `demo` read [pack] and [train] too.
std::vector<std::string> ExpandConfig(CLI::App& program, std::vector<std::string> arguments);

}  // namespace shardline::cli
