#include "shardline/pack/pack.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "shardline/base/cores.h"
#include "shardline/base/error.h"
#include "shardline/base/thread_pool.h"
#include "shardline/pack/claim.h"
#include "shardline/pack/commit.h"
#include "shardline/pack/entry_store.h"
#include "shardline/pack/shard_writer.h"
#include "shardline/pack/sources_file.h"
#include "shardline/storage/path.h"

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
  progress.Begin("Listing", 0);
  const source::Layout layout = source::Survey(storage, options.source, options.dataset, ways);
  progress.Note("Reading " + layout.description);
  for (const std::string& note : layout.notes) progress.Note(note);

  std::mutex mutex;
  Summary summary;
  TaskGroup group(progress);
  const int at_once = layout.parts_hold_rows ? std::min(ways, 4) : ways;
  group.Run(layout.parts.size(), at_once, [&](std::size_t i) {
    source::List(storage, layout.parts[i], [&](source::Entry&& entry) {
      group.Advance(1);
      const std::scoped_lock lock(mutex);
      summary.Add(entry, options);
      if (entry.kind != source::EntryKind::kIgnored && !options.dry_run)
        entries.Add(std::move(entry));
    });
  });
  return MakePlan(storage, options, layout, std::move(summary));
}

void WriteShards(storage::Storage& storage, const Plan& plan, EntryStore& entries,
                 Progress& progress) {
  progress.Begin("Packing", plan.Inputs());
  entries.Distribute(plan);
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
  Report report{.plan = ListAndPlan(storage, options, entries, progress)};
  for (const std::string& warning : report.plan.warnings) progress.Note("warning: " + warning);
  if (options.dry_run) return report;

  report.dataset = Claim(storage, report.plan, [&](const Plan& saved) {
    return DescribeInputChanges(storage, saved, options.dataset, entries);
  });
  report.up_to_date = report.dataset.has_value();
  if (report.up_to_date) return report;

  WriteShards(storage, report.plan, entries, progress);
  return Commit(storage, report.plan, progress);
}

}  // namespace shardline::pack
