#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <stop_token>
#include <string_view>

#include "shardline/storage/storage.h"

namespace shardline::storage {

struct OpenOptions {
  // The most reads, listing pages and look-ups to ask of Cloud Storage in a second, retries
  // included; 0 for no limit. Each Storage has its own budget.
  double max_reads_per_second = 0;
  // How long a request keeps trying while Cloud Storage is down, with notes on stderr, before it
  // fails with kTransient. With 0 it fails with kIo after the usual minute of retries.
  std::chrono::milliseconds outage = {};
  // `outage` is only for a service that has replied to this process, unless this vouches for it.
  bool reached_before = false;
  // Ends what waits for Cloud Storage, and fails every later call, with kCancelled.
  std::stop_token stop = {};
  // If false, Cloud Storage gets one try, for work that nothing should wait for.
  bool retries = true;
  // Takes the notes on an outage in place of stderr, from any thread.
  std::function<void(std::string_view)> note = {};
};

// A Storage for every kind of path, choosing the back end by each path's scheme.
// Failures that may pass are retried. Cheap until it is used.
std::unique_ptr<Storage> Open(const OpenOptions& options = {});

}  // namespace shardline::storage
