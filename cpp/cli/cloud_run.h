#pragma once

#include <CLI/CLI.hpp>

#include <string>

#include "cli/beam_flags.h"
#include "cli/cloud_flags.h"
#include "cli/run.h"

namespace shardline::cli {

// What `run` takes for the cloud.
struct CloudRunFlags {
  BeamFlags beam;
  CloudFlags cloud;
  bool yes = false;
  std::string stage;     // pack, train, or empty for both.
  std::string pipeline;  // The file to write in place of running.
};

// Call this after adding the command's positionals.
void AddCloudRunFlags(CLI::App& command, CloudRunFlags& flags);

// Throws kUsage if `command` was given a flag that means nothing without --project.
void RefuseCloudFlags(const CLI::App& command, const CloudRunFlags& flags);

// Plans the run, and becomes the Python program that carries it out.
[[noreturn]] void RunInCloud(const CLI::App& command, RunFlags run, CloudRunFlags flags);

}  // namespace shardline::cli
