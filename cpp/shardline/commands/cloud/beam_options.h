#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shardline/commands/command.h"
#include "shardline/pack/options.h"

namespace shardline::commands {

// Where the work of `pack`, `embed` or `predict` runs.
struct BeamOptions {
  std::string runner = "local";
  std::string project;
  std::string region;
  std::string wheel;
  bool no_wait = false;
  std::optional<int> max_reads_per_second;
  std::string billing_project;     // A front puts it in the environment, which workers inherit.
  std::vector<std::string> flags;  // Beam's own.
  bool skip_checks = false;
  bool yes = false;
  double time_limit = 24 * 3600;  // Of a Dataflow job, in seconds.

  // Call this after the command's positionals, as Beam's own flags follow them.
  void Declare(options::OptionList& list);
  // For a command whose only paid job is this one.
  void DeclareLimit(options::OptionList& list);
  // For a command that shares out tasks.
  void DeclareForTasks(options::OptionList& list);
};

// Throws kUsage for options that the runner has no use for, and paths that it cannot reach.
void Check(const BeamOptions& beam, const pack::Options& options);

// The job description, or nothing under --runner local.
std::optional<Json> DescribeBeamJob(const Context& context, const BeamOptions& beam,
                                    const pack::Options& options);

// Throws kUsage for a path that Dataflow's workers cannot reach.
void RequireBuckets(const std::vector<std::string>& paths);

// For DeclareForTasks: adds "beam" unless the runner is local. The workers must reach `paths`.
void AddBeam(Json& description, const BeamOptions& beam, const std::vector<std::string>& paths);

Json ToJson(const BeamOptions& beam);

}  // namespace shardline::commands
