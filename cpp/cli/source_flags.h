#pragma once

#include <CLI/CLI.hpp>

#include "shardline/source/options.h"

namespace shardline::cli {

// Adds a flag for every field of `options` but `source`, which commands take by position.
void AddSourceFlags(CLI::App& command, source::Options& options);

}  // namespace shardline::cli
