#include "shardline/pack/pack.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <ranges>

#include "shardline/base/error.h"
#include "shardline/base/threads/cores.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/pack/committing/claim.h"
#include "shardline/pack/committing/commit.h"
#include "shardline/pack/listing/checksums.h"
#include "shardline/pack/listing/entry_store.h"
#include "shardline/pack/planning/planner.h"
#include "shardline/pack/writing/shard_writer.h"
#include "shardline/source/listing/reading_stage.h"
#include "shardline/storage/paths/path.h"

namespace shardline::pack {
namespace {

// Runs tasks side by side, and stops the others at their next step when one fails.
class TaskGroup final : public Progress {
 public:
  explicit TaskGroup(Progress& progress) : progress_(progress) {}

  void Run(std::size_t count, int at_once, const std::function<void(std::size_t)>& task) {
    ParallelFor(count, at_once, [&](std::size_t i) {
      try {
        if (!failed_) task(i);
      } catch (...) {
        if (!failed_.exchange(true)) throw;
      }
    });
  }

  void Begin(std::string_view stage, std::uint64_t total) override {
    progress_.Begin(stage, total);
  }

  void BeginBytes(std::string_view stage, std::uint64_t total) override {
    progress_.BeginBytes(stage, total);
  }

  void Advance(std::uint64_t count) override {
    if (failed_) throw Error(ErrorKind::kCancelled, "another task failed");
    progress_.Advance(count);
  }

  void Skip(std::uint64_t count) override { progress_.Skip(count); }

 private:
  Progress& progress_;
  std::atomic<bool> failed_ = false;
};

Plan ListAndPlan(storage::Storage& storage, const Options& options, EntryStore& entries,
                 Progress& progress) {
  // Listing a bucket waits on the network rather than on our cores.
  const int ways =
      storage::Scheme(options.source.source).empty() ? ThreadCount(options.threads) : 32;
  source::Source source(storage, options.source, SourceSettings(storage, options, ways, &progress));
  const source::Overview& overview = source.overview();
  progress.Note(overview.Announcement());
  for (const std::string& note : overview.notes) progress.Note(note);

  const KnownChecksums known(storage, options);
  std::mutex mutex;
  Summary summary;
  TaskGroup group(progress);
  source::ReadingStage by_bytes(&group, "Listing", overview.extent.bytes);
  if (!by_bytes.is_shown()) group.Begin("Listing", overview.extent.most_entries);
  const auto add = [&](source::Entry&& entry) {
    by_bytes.is_shown() ? by_bytes.Advance(entry.size) : group.Advance(1);
    const std::scoped_lock lock(mutex);
    summary.Add(entry, options);
    if (entry.kind != source::EntryKind::kIgnored && !options.dry_run)
      entries.Add(std::move(entry));
  };
  const int at_once = overview.parts_hold_rows ? std::min(ways, 4) : ways;
  group.Run(at_once, at_once, [&](std::size_t) {
    while (const auto part = source.NextPart())
      ListForSplitting(storage, *part, options, known, add);
  });
  by_bytes.Finish();
  return MakePlan(storage, options, overview, std::move(summary), &progress);
}

void WriteShards(storage::Storage& storage, const Plan& plan, const EntryStore& entries,
                 Progress& progress) {
  progress.Begin("Packing", plan.Inputs());
  const std::vector<dataset::ShardId> shards = dataset::AllShards(plan.shards);
  // A second task keeps the threads busy while the first publishes; more keep up with many cores.
  const int at_once = std::clamp(ThreadCount(plan.options.threads) / 8, 2, 8);
  TaskGroup group(progress);
  ShardWriter writer(storage, plan, group);
  group.Run(shards.size(), at_once,
            [&](std::size_t i) { writer.Write(shards[i], entries.EntriesOf(shards[i])); });
}

}  // namespace

Report Pack(storage::Storage& storage, const Options& options, Progress& progress) {
  EntryStore entries;
  Plan plan = ListAndPlan(storage, SettleSplitBy(storage, options), entries, progress);
  for (const std::string& warning : plan.warnings) progress.Note("warning: " + warning);
  Report report = Begin(storage, std::move(plan), [&](const Plan& saved) {
    return DescribeInputChanges(storage, saved, options.dataset, entries);
  });
  if (!report.NeedsWriting()) return report;

  entries.Distribute(report.plan);
  // A twin that starts meanwhile drops the shards that it hopes to better, and may die.
  constexpr int kMostRounds = 4;
  for (int round = 1;; ++round) {
    WriteShards(storage, report.plan, entries, progress);
    try {
      Report done = Commit(storage, report.plan, progress);
      for (const std::string& warning :
           done.plan.warnings | std::views::drop(report.plan.warnings.size())) {
        progress.Note("warning: " + warning);
      }
      return done;
    } catch (const UnfinishedShard&) {
      if (round == kMostRounds) throw;
    }
  }
}

}  // namespace shardline::pack
