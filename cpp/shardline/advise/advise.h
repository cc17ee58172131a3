#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shardline/advise/estimate.h"
#include "shardline/advise/hardware/catalogue.h"

namespace shardline::advise {

struct Advice {
  std::vector<Estimate> estimates;  // Every machine in the region, in the catalogue's order.
  Estimate recommended;             // Its `machine` and `batch_size` are what to submit.
  Estimate fastest;                 // Whatever it costs.
  bool meets_limits = true;         // If not, `recommended` comes nearest to them.
  std::vector<std::string> reasons;
  std::optional<int> resize;  // The `pack --resize` that would lift an input limit.
  std::string resize_hint;
  bool has_quota = true;  // If the project has it for none, `recommended` needs the least.
};

// Recommends the cheapest machine within a deadline, or the fastest within a budget; with neither,
// the fastest that costs little more than the cheapest. Machines are judged by the slow ends of
// their ranges, so doubt counts against them. Throws kUsage if none can run the workload.
Advice Advise(const Catalogue& catalogue, const Workload& workload);

std::string Label(const Machine& machine);        // "v100:8", or for two workers "v100:8 x2"
std::string Summarise(const Estimate& estimate);  // "v100:8 (1.5-3.2 hours, $39-84)"

}  // namespace shardline::advise
