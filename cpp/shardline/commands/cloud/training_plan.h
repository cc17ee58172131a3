#pragma once

// `submit` and `run --project` are each called twice. First they check the request, and hand
// Python the result of AskForFacts. Python calls them again with the facts, and then they plan.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/advise/estimate.h"
#include "shardline/commands/cloud/vertex_options.h"
#include "shardline/commands/command.h"
#include "shardline/run/plan.h"

namespace shardline::commands {

// What only Python can find out.
struct CloudFacts {
  advise::Quota quota = {};
  bool has_tensorflow_for_tpus = true;  // Its TPU build runs on the Python that a job would have.
  bool can_train_here = false;          // This machine has the `train` extra.

  static CloudFacts FromJson(const Json& json);
};

// Returns `request` as run::Checked does. Throws kUsage for what is wrong whatever the facts and
// the images are.
run::Request CheckTraining(storage::Storage& storage, const advise::Catalogue& catalogue,
                           const run::Request& request, const VertexOptions& vertex);

// A job with the command's "arguments", its "vertex" options, and the quota "metrics" to read.
Outcome AskForFacts(const Context& context, std::string_view command,
                    const advise::Catalogue& catalogue, const VertexOptions& vertex);

// The one that --accelerator names. For auto, any GPU: that decides what models are considered.
advise::Machine MachineAskedFor(const advise::Catalogue& catalogue, const VertexOptions& vertex);

// Training on Vertex AI, with its machine chosen.
struct TrainingPlan {
  run::Plan train;  // With the device fitted to the machine.
  VertexOptions vertex;
  advise::Machine machine = {};
  std::vector<std::string> reasons = {};  // For the machine, if we chose it.
  // None without the images, or for an unknown model.
  std::optional<advise::Estimate> estimate = {};
  bool has_quota = true;  // For any machine, if we chose it.
  double read_gb = 0;     // Of the dataset, over all epochs.
};

// `images` is what is known of the dataset, and only --accelerator auto needs it. Without it
// nothing is read but an earlier run's model card, and --model auto takes the images for photos.
// Throws kUsage for a job that could not run.
TrainingPlan PlanTraining(storage::Storage& storage, const advise::Catalogue& catalogue,
                          const run::Request& train, const VertexOptions& vertex,
                          const std::optional<advise::Workload>& images, const CloudFacts& facts);

// As Python's VertexPlan reads it. `preface` goes before the lines of its "summary".
Json TrainingPlanToJson(const TrainingPlan& plan, const std::string& preface = "");

// After how many seconds to stop a job that should take `hours`.
double TimeLimitFor(advise::Range hours);

// How much dearer than the catalogue's us-central1 a region can be.
double MostPriceFactor(const std::string& region);

// A line of a plan.
std::string PlanLine(std::string_view title, std::string_view text);

}  // namespace shardline::commands
