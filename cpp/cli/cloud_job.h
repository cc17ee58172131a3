#pragma once

#include <optional>
#include <string>

#include "cli/cloud_flags.h"
#include "cli/train_flags.h"
#include "shardline/advise/estimate.h"
#include "shardline/base/json.h"

namespace shardline::cli {

// A training job with its machine chosen.
struct CloudJob {
  Json train;
  Json cloud;
  advise::Machine machine;
  std::optional<advise::Estimate> estimate;  // None without the images, or for an unknown model.
  std::string plan;                          // Lines for the user.
};

// `images` is what is known of the dataset, and only --accelerator auto needs it. Without it
// nothing is read but an earlier run's model card. Throws kUsage for a job that could not run.
CloudJob PlanCloudJob(const advise::Catalogue& catalogue, const TrainFlags& train,
                      const CloudFlags& cloud, const std::optional<advise::Workload>& images);

// A job description's "train", "cloud", "machine", "estimate" and "plan".
Json CloudJobToJson(const CloudJob& job);

bool ChoosesAccelerator(const CloudFlags& flags);

// A line of a plan.
std::string PlanLine(std::string_view title, std::string_view text);

}  // namespace shardline::cli
