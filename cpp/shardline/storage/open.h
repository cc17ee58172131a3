#pragma once

#include <memory>

#include "shardline/storage/storage.h"

namespace shardline::storage {

struct OpenOptions {
  // The most reads, listing pages and look-ups to ask of Cloud Storage in a second, retries
  // included; 0 for no limit. Each Storage has its own budget.
  double max_reads_per_second = 0;
};

// A Storage for every kind of path, choosing the back end by each path's scheme.
// Failures that may pass are retried. Cheap until it is used.
std::unique_ptr<Storage> Open(const OpenOptions& options = {});

}  // namespace shardline::storage
