#pragma once

#include <CLI/CLI.hpp>

#include <string>
#include <vector>

#include "shardline/base/json.h"

namespace shardline::cli {

inline constexpr const char* kCloudHeading = "Vertex AI";

// Where and how a training job runs on Vertex AI. Empty text means not given.
struct CloudFlags {
  std::string project;
  std::string region;
  std::string wheel;
  bool no_wait = false;
  bool dry_run = false;

  std::string accelerator;
  int workers = 0;
  std::string catalogue;
  bool spot = false;
  std::string time_limit;
  std::string service_account;
  std::vector<std::string> labels;

  std::string image;
  std::string package;
  std::string requirements;

  bool register_model = false;
  std::string serving_image;
};

// Adds the flags from --accelerator on. `run` has the first five from Beam and pack.
void AddCloudFlags(CLI::App& command, CloudFlags& flags);

void AddPlaceFlags(CLI::App& command, std::string& project, std::string& region);

// "projects/P/locations/R". Throws kUsage unless both are well formed.
std::string CloudParent(const std::string& project, const std::string& region);

// The job description's "cloud". Throws kUsage for what Vertex AI would refuse.
Json CloudSettings(const CloudFlags& flags);

// Throws kUsage unless Vertex AI can reach `path`, which the message calls `what`.
void RequireBucket(const std::string& path, const std::string& what);

}  // namespace shardline::cli
