#pragma once

// What a job takes of a project's Vertex AI training quota.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "shardline/advise/hardware/catalogue.h"

namespace shardline::advise {

// A project's limits in one region, by metric. One that is missing is taken to be a new project's.
using Quota = std::map<std::string, std::int64_t>;

struct QuotaUse {
  std::string metric;  // aiplatform.googleapis.com/custom_model_training_nvidia_t4_gpus
  int amount = 0;
  std::optional<int> default_limit;  // None if no default would hold a job back.
};

// Spot and Flex-start machines count as `preemptible`, which has limits of its own.
std::vector<QuotaUse> QuotaUses(const Machine& machine, const std::string& region,
                                bool preemptible);

// The first use that is over its limit.
std::optional<QuotaUse> Shortfall(const std::vector<QuotaUse>& uses, const Quota& quota);

}  // namespace shardline::advise
