#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "shardline/source/options.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

// A `File` that a process reads once for all the parts of a job. Thread-safe.
template <typename File>
std::shared_ptr<const File> ReadOncePerJob(storage::Storage& storage, const Options& options,
                                           std::uint64_t job) {
  static std::mutex mutex;
  static std::map<std::uint64_t, std::weak_ptr<const File>> in_use;
  static std::shared_ptr<const File> latest;  // Lasts from one of a worker's parts to the next.
  const std::scoped_lock lock(mutex);
  std::erase_if(in_use, [](const auto& pair) { return pair.second.expired(); });
  latest = in_use[job].lock();
  if (!latest) in_use[job] = latest = std::make_shared<File>(storage, options);
  return latest;
}

}  // namespace shardline::source
