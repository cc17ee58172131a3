#pragma once

#include <CLI/CLI.hpp>

#include <optional>
#include <string>
#include <vector>

#include "shardline/base/json.h"
#include "shardline/pack/options.h"

namespace shardline::cli {

// Where `pack` runs.
struct BeamFlags {
  std::string runner = "local";
  std::string project;
  std::string region;
  std::string wheel;
  bool no_wait = false;
  std::optional<int> max_reads_per_second;
  std::vector<std::string> passed_on;  // Those after --.
};

// Call this after adding the command's positionals, as Beam's own flags follow them.
void AddBeamFlags(CLI::App& command, BeamFlags& flags);

// Adds --billing-project, which sets SHARDLINE_BILLING_PROJECT for this process and its workers.
void AddBillingFlag(CLI::App& command);

// The job description, or nothing under --runner local. Throws kUsage for flags that the runner
// has no use for and paths that it cannot reach.
std::optional<Json> BeamJob(const BeamFlags& flags, const pack::Options& options);

}  // namespace shardline::cli
