#include "shardline/pack/listing/checksums.h"

#include <algorithm>
#include <deque>
#include <future>
#include <mutex>

#include "shardline/base/hash.h"
#include "shardline/base/threads/cores.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/pack/plan.h"
#include "shardline/pack/writing/sources_file.h"
#include "shardline/source/selection/exclusions.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::pack {
namespace {

// The plan that this pack goes on from, with the folder that it is in now.
std::optional<Plan> PlanToFollow(storage::Storage& storage, const Options& options) {
  for (const std::string& folder : {options.overwrite ? "" : options.dataset, options.reuse}) {
    std::optional<Plan> plan = folder.empty() ? std::nullopt : ReadSavedPlan(storage, folder);
    if (!plan) continue;
    plan->options.dataset = folder;
    return plan;
  }
  return std::nullopt;
}

bool NeedsChecksum(const source::Entry& entry, const Options& options) {
  // The cuts of --stratify allow for excluded images.
  const bool is_dealt = entry.kind == source::EntryKind::kImage ||
                        (options.stratify && entry.reason == source::kExcludedReason);
  return is_dealt && !entry.crc32c && entry.size <= image::kMaxFileBytes && !entry.path.empty() &&
         !NamedSplit(entry, options) && GroupOf(entry, options).empty();
}

// The releases that split by path read no column unless told to, and none in a held-out file.
void DropUnaskedGroup(source::Entry& entry, const Options& options) {
  const bool is_apart = !source::OriginOf(entry.split, options.source).empty();
  if (!AsksForGroups(options) || (is_apart && !options.source.group_by.empty()))
    entry.group.clear();
}

std::optional<std::uint32_t> ChecksumOf(std::future<std::string> read) {
  try {
    return Crc32c(read.get());
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kTransient || error.kind() == ErrorKind::kCancelled) throw;
    return std::nullopt;  // Packing meets the same failure, and knows what to make of it.
  }
}

}  // namespace

Options SettleSplitBy(storage::Storage& storage, Options options) {
  if (options.split_by) return options;
  const std::optional<Plan> earlier = PlanToFollow(storage, options);
  options.split_by = earlier ? earlier->options.split_by : SplitBy::kContent;
  return options;
}

KnownChecksums::KnownChecksums(storage::Storage& storage, const Options& options) {
  const bool is_listed = !storage::Scheme(options.source.source).empty();
  if (options.split_by == SplitBy::kPath || is_listed) return;
  const std::optional<Plan> earlier = PlanToFollow(storage, options);
  if (!earlier) return;
  const std::vector<dataset::ShardId> shards = dataset::AllShards(earlier->shards);
  std::mutex mutex;
  ParallelFor(shards.size(), ThreadCount(options.threads), [&](std::size_t i) {
    const std::string path = earlier->PathOf(shards[i].SourcesFile());
    const auto add = [&](const InputLine& input) {
      if (!input.crc32c) return;
      const std::scoped_lock lock(mutex);
      by_key_.emplace_back(InputKey(input.name, input.size, input.version, input.origin),
                           *input.crc32c);
    };
    try {
      ReadSourcesLines(storage::ReadIfPresent(storage, path).value_or(""), path, add);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kData) throw;  // What it has lost comes from the source.
    }
  });
  std::ranges::sort(by_key_);
}

std::optional<std::uint32_t> KnownChecksums::Find(const source::Entry& entry,
                                                  const Options& options) const {
  const std::uint64_t key = InputKey(entry.name, entry.size, entry.version,
                                     source::OriginOf(entry.split, options.source));
  const auto found = std::ranges::lower_bound(by_key_, std::pair(key, 0U));
  return found != by_key_.end() && found->first == key ? std::optional(found->second)
                                                       : std::nullopt;
}

void ListForSplitting(storage::Storage& storage, const source::Part& part, const Options& options,
                      const KnownChecksums& known,
                      const std::function<void(source::Entry&&)>& emit) {
  constexpr std::size_t kMostFiles = 32;
  constexpr std::uint64_t kMostBytes = 8 << 20;
  std::deque<std::pair<source::Entry, std::future<std::string>>> reading;
  std::uint64_t bytes = 0;
  const auto finish_first = [&] {
    auto& [entry, read] = reading.front();
    bytes -= entry.size;
    entry.crc32c = ChecksumOf(std::move(read));
    emit(std::move(entry));
    reading.pop_front();
  };
  source::List(storage, part, [&](source::Entry&& entry) {
    if (options.split_by == SplitBy::kPath) {
      DropUnaskedGroup(entry, options);
      return emit(std::move(entry));
    }
    if (NeedsChecksum(entry, options)) entry.crc32c = known.Find(entry, options);
    if (!NeedsChecksum(entry, options)) return emit(std::move(entry));
    bytes += entry.size;
    auto read = storage.Read({.path = entry.path,
                              .offset = entry.offset.value_or(0),
                              .length = entry.size,
                              .may_be_deferred = true});
    reading.emplace_back(std::move(entry), std::move(read));
    while (reading.size() > kMostFiles || bytes > kMostBytes) finish_first();
  });
  while (!reading.empty()) finish_first();
}

}  // namespace shardline::pack
