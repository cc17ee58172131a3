#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/advise/estimate.h"
#include "shardline/job/cloud/vertex_options.h"
#include "shardline/job/command.h"
#include "shardline/run/plan.h"

namespace shardline::job {

// A training job for Vertex AI, with its machine chosen.
struct TrainingPlan {
  run::Plan train;  // With the device fitted to the machine.
  VertexOptions vertex;
  advise::Machine machine = {};
  std::vector<std::string> reasons = {};  // For the machine, if we chose it.
  // None without the images, or for an unknown model.
  std::optional<advise::Estimate> estimate = {};
  std::vector<advise::QuotaUse> quota = {};
};

// `images` is what is known of the dataset, and only --accelerator auto needs it. Without it
// nothing is read but an earlier run's model card, and --model auto takes the images for photos.
// It chooses within `quota`. Throws kUsage for a job that could not run.
TrainingPlan PlanTraining(storage::Storage& storage, const advise::Catalogue& catalogue,
                          const run::Request& train, const VertexOptions& vertex,
                          const std::optional<advise::Workload>& images,
                          const advise::Quota& quota = {});

// A job description with "train", "cloud", "machine", "estimate", "quota", "most_usd" and, for the
// user, "plan". `preface` goes before the plan's own lines.
Json DescribePlan(const Context& context, std::string_view command, const TrainingPlan& plan,
                  const std::string& preface = "");

// After how many seconds to stop a job that should take `hours`.
double TimeLimitFor(advise::Range hours);

// A line of a plan.
std::string PlanLine(std::string_view title, std::string_view text);

}  // namespace shardline::job
