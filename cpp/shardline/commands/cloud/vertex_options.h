#pragma once

#include <string>
#include <vector>

#include "shardline/options/option_list.h"

namespace shardline::commands {

inline constexpr const char* kVertexHeading = "Vertex AI";

// Empty text means not given.
struct Place {
  std::string project;
  std::string region;

  void Declare(options::OptionList& list);

  // "projects/P/locations/R". Throws kUsage unless both are well formed.
  std::string Parent() const;
};

// Where and how a training job runs on Vertex AI.
struct VertexOptions {
  Place place;
  bool dry_run = false;
  bool no_wait = false;
  std::string wheel;

  std::string accelerator;
  int workers = 0;
  std::string catalogue;
  bool spot = false;
  double time_limit = 0;  // Seconds; 0 for Vertex AI's own.
  std::string service_account;
  std::vector<std::string> labels;

  std::string image;
  std::string package;
  std::vector<std::string> package_data;
  std::string requirements;

  bool register_model = false;
  std::string serving_image;

  bool flex_start = false;
  std::string reservation = {};
  double stall_limit = 1800;  // Seconds; 0 for none.
  std::string job_spec = {};
  std::string pip_index_url = {};
  bool skip_checks = false;
  bool yes = false;

  void Declare(options::OptionList& list);

  bool ChoosesAccelerator() const;
};

// Throws kUsage for what Vertex AI would refuse.
void Check(const VertexOptions& vertex);

// Each by its key, with canonical paths, and the labels as an object.
Json VertexOptionsToJson(VertexOptions vertex);

// Throws kUsage unless Vertex AI can reach `path`, which the message calls `what`.
void RequireBucket(const std::string& path, const std::string& what);

}  // namespace shardline::commands
