#pragma once

// What a whole job costs, from images in a bucket to a model.

#include <string>
#include <vector>

#include "shardline/advise/advise.h"

namespace shardline::advise {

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

Bill BillFor(const Catalogue& catalogue, const Workload& workload, const Advice& advice);

}  // namespace shardline::advise
