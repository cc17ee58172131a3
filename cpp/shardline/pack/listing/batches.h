#pragma once

// How a listing travels between the machines of a distributed pack. See AddToBatch.

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/pack/plan.h"
#include "shardline/pack/planning/summary.h"
#include "shardline/source/listing/entry_codec.h"
#include "shardline/source/source.h"

namespace shardline::pack {

// Whether another attempt at a step, or another machine, may not meet this failure.
inline bool WorthRetrying(const Error& error) {
  return error.kind() == ErrorKind::kTransient || error.kind() == ErrorKind::kIo;
}

// The batch's entries by their shard's position in dataset::AllShards.
std::map<std::uint32_t, std::string> SplitByShard(std::string_view batch, const Plan& plan);

// source::List for callers that pull. It lists on a thread of its own, at most two batches ahead.
class PartListing {
 public:
  // `storage` must outlive the listing.
  PartListing(storage::Storage& storage, source::Part part, Options options);

  // About 256 KiB of entries, or nothing at the end. Ignored entries are only in the summary.
  std::optional<std::string> Next();

  // Of the whole part. Call only once Next has returned nothing.
  const Summary& summary() const { return summary_; }

 private:
  void Run(const std::stop_token& stop, storage::Storage& storage, const source::Part& part,
           const Options& options);
  void Offer(const std::stop_token& stop, std::string batch);

  Summary summary_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<std::string> ready_;
  std::exception_ptr failure_;
  bool finished_ = false;
  std::jthread thread_;  // Last, so that it is stopped while the rest is alive.
};

}  // namespace shardline::pack
