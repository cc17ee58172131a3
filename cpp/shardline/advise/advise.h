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

struct Way {
  std::string name;
  Range hours;  // These include packing.
  Range usd;    // This also includes a month's storage.
};

struct Bill {
  std::vector<Way> ways;  // A head on features, the recommended machine, and the fastest.
  PackingEstimate packing;
  double dataset_usd_a_month = 0;
  Range usd_a_million_predictions;
  Range transfer_usd;  // For each pass over the dataset from another region.
};

// What a whole job costs, from images in a bucket to a model.
Bill BillFor(const Catalogue& catalogue, const Workload& workload, const Advice& advice);

std::string Label(const Machine& machine);        // "v100:8", or for two workers "v100:8 x2"
std::string Summarise(const Estimate& estimate);  // "v100:8 (1.5-3.2 hours, $39-84)"

}  // namespace shardline::advise
