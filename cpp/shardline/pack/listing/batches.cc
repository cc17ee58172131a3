#include "shardline/pack/listing/batches.h"

#include <utility>

#include "shardline/base/error.h"
#include "shardline/pack/listing/checksums.h"

namespace shardline::pack {
namespace {

std::uint32_t PositionOf(const dataset::ShardId& shard, const Plan& plan) {
  std::uint32_t position = shard.index;
  for (const auto split : dataset::kSplits) {
    if (split < shard.split) position += plan.shards[split];
  }
  return position;
}

}  // namespace

std::map<std::uint32_t, std::string> SplitByShard(std::string_view batch, const Plan& plan) {
  std::map<std::uint32_t, std::string> batches;
  for (const source::Entry& entry : source::DecodeBatch(batch)) {
    AddToBatch(batches[PositionOf(Assign(entry, plan), plan)], entry);
  }
  return batches;
}

PartListing::PartListing(storage::Storage& storage, source::Part part, Options options)
    : thread_([this, &storage, part = std::move(part), options = std::move(options)](
                  const std::stop_token& stop) { Run(stop, storage, part, options); }) {}

std::optional<std::string> PartListing::Next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return ready_ || finished_; });
  if (failure_) std::rethrow_exception(failure_);
  changed_.notify_all();
  return std::exchange(ready_, std::nullopt);
}

void PartListing::Run(const std::stop_token& stop, storage::Storage& storage,
                      const source::Part& part, const Options& options) {
  constexpr std::size_t kBatchBytes = 256 << 10;
  std::exception_ptr failure;
  try {
    std::string batch;
    const Options settled = SettleSplitBy(storage, options);
    ListForSplitting(storage, part, settled, {}, [&](source::Entry&& entry) {
      summary_.Add(entry, settled);
      if (entry.kind != source::EntryKind::kIgnored) AddToBatch(batch, entry);
      if (batch.size() >= kBatchBytes) Offer(stop, std::exchange(batch, {}));
    });
    if (!batch.empty()) Offer(stop, std::move(batch));
  } catch (...) {
    failure = std::current_exception();
  }
  const std::scoped_lock lock(mutex_);
  failure_ = failure;
  finished_ = true;
  changed_.notify_all();
}

void PartListing::Offer(const std::stop_token& stop, std::string batch) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait(lock, stop, [&] { return !ready_; })) {
    throw Error(ErrorKind::kCancelled, "the listing was abandoned");
  }
  ready_ = std::move(batch);
  changed_.notify_all();
}

}  // namespace shardline::pack
