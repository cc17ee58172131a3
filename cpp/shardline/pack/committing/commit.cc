#include "shardline/pack/committing/commit.h"

#include <set>

#include "shardline/base/json/json.h"
#include "shardline/dataset/describe.h"
#include "shardline/dataset/format/tfds.h"
#include "shardline/image/prepare/prepare.h"
#include "shardline/pack/committing/claim.h"
#include "shardline/pack/committing/journal.h"
#include "shardline/pack/committing/receipt.h"
#include "shardline/pack/committing/shard_files.h"
#include "shardline/pack/harm.h"
#include "shardline/storage/local/local.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::pack {
namespace {

// One look at a folder that has no manifest.
class Committer {
 public:
  Committer(storage::Storage& storage, const Plan& plan)
      : storage_(storage),
        plan_(plan),
        limit_(plan),
        contents_(ListContents(storage, plan.options.dataset)) {}

  // The commit, or else the deletes that must come before it.
  Intent Decide(const std::vector<Intent>& history, Progress& progress) {
    AddReceipts(progress);
    Conclude();
    Intent intent;
    WriteSideFile(dataset::kRejectedFile, rejected_lines_, intent);
    for (const auto& [file, content] : dataset::TfdsFiles(manifest_)) {
      WriteSideFile(file, content, intent);
    }
    if (intent.empty()) intent.manifest = FormatManifest(manifest_);
    DeleteLeftovers(history, intent);
    return intent;
  }

  std::uint64_t reused() const { return reused_; }
  std::uint64_t unindexed() const { return unindexed_; }
  const image::Losses& losses() const { return losses_; }

 private:
  UnfinishedShard Unfinished(const std::string& file, std::string_view problem) const {
    return {ErrorKind::kData, "cannot finish the dataset: {} {}. Run the same command again",
            Printable(plan_.PathOf(file)), problem};
  }

  void AddReceipts(Progress& progress) {
    constexpr std::size_t kManyShards = 100;  // Fewer take no time worth showing.
    const std::vector<dataset::ShardId> shards = dataset::AllShards(plan_.shards);
    for (const dataset::ShardId& shard : shards) {
      for (const std::string& file : shard.Files()) {
        if (!contents_.contains(file)) throw Unfinished(file, "is missing");
      }
    }
    const bool is_shown = shards.size() >= kManyShards;
    if (is_shown) progress.Begin("Checking shards", shards.size());
    ReadReceipts(storage_, plan_, shards, [&](const dataset::ShardId& shard, const auto& text) {
      Add(ParseReceipt(text, shard));
      if (is_shown) progress.Advance(1);
    });
  }

  void Add(const Receipt& receipt) {
    const dataset::ShardInfo& shard = receipt.shard;
    const std::string build = AsThisRelease(receipt.build);
    if (manifest_.build.empty() || image::CodecsStillMatch(manifest_.build, build)) {
      manifest_.build = build;  // It may name a codec that was installed meanwhile.
    }
    if (receipt.fingerprint != plan_.fingerprint ||
        !image::CodecsStillMatch(build, manifest_.build)) {
      throw Unfinished(shard.id.ReceiptFile(), "comes from another plan or build");
    }
    if (const auto file = FirstMismatch(storage_, contents_, receipt, true)) {
      throw Unfinished(*file, "does not match its receipt");
    }

    dataset::SplitInfo& split = manifest_.splits[shard.id.split];
    split.shards.push_back(shard);
    split.class_counts.resize(plan_.classes.size());
    for (const auto& [label, count] : receipt.class_counts) split.class_counts.at(label) += count;
    dataset::AddTally(manifest_.converted, receipt.converted);
    reused_ += receipt.reused;
    unindexed_ += receipt.unindexed;
    losses_.Add(receipt.losses);
    total_width_ += receipt.total_width;
    total_height_ += receipt.total_height;
    for (const Rejection& rejection : receipt.rejections) {
      limit_.Count(rejection);
      rejected_lines_ += FormatRejection(rejection);
    }
  }

  void Conclude() {
    const std::uint64_t packed = manifest_.Packed();
    if (const auto seen = packed + dataset::Total(limit_.tally()); seen != plan_.Inputs()) {
      throw Error(
          ErrorKind::kData, "the shards of {} account for {} of {}. Pack again with --overwrite",
          Printable(plan_.options.dataset), FormatCount(seen), Counted(plan_.Inputs(), "input"));
    }
    const std::uint64_t trained = manifest_.splits[dataset::Split::kTrain].Records();
    if ((plan_.options.for_scoring ? packed : trained) == 0) {
      throw Error(ErrorKind::kData,
                  "the train split is empty: every image for it was rejected. Mend the files and "
                  "pack with --overwrite.{}",
                  limit_.Details());
    }
    RequireTrainingImages();
    manifest_.options = CompactJson(ContentOptions(plan_.options));
    manifest_.classes = plan_.classes;
    manifest_.multi_label = plan_.multi_label;
    manifest_.rejected = limit_.tally();
    manifest_.ignored = plan_.ignored;
    manifest_.mean_width = static_cast<int>(total_width_ / packed);
    manifest_.mean_height = static_cast<int>(total_height_ / packed);
    for (dataset::SplitInfo& split : manifest_.splits.values) {
      if (split.Records() == 0) split = {};
    }
  }

  void RequireTrainingImages() const {
    if (plan_.options.allow_untrained) return;
    const std::set<std::string_view> expected(plan_.untrained.begin(), plan_.untrained.end());
    const std::vector<std::uint64_t>& counts =
        manifest_.splits[dataset::Split::kTrain].class_counts;
    std::vector<std::string> lost;
    for (std::size_t id = 0; id < counts.size(); ++id) {
      if (counts[id] == 0 && !expected.contains(plan_.classes[id]))
        lost.push_back(plan_.classes[id]);
    }
    if (lost.empty()) return;
    // Resuming writes such shards again.
    const bool may_pass = limit_.tally().contains(std::string(kChangedReason)) ||
                          limit_.tally().contains(std::string(kUnreadableReason));
    throw UntrainedError(
        fmt::format("every training image of {} was rejected: {}. {}, or go on without them, which "
                    "keeps the shards written.{}",
                    Counted(lost.size(), "class", "classes"), dataset::ListNames(lost),
                    may_pass ? "Run the same command again once the files can be read"
                             : "Mend the files and pack with --overwrite",
                    limit_.Details()));
  }

  // An attempt that never reached its manifest may have left other content.
  void WriteSideFile(std::string_view file, std::string_view content, Intent& intent) {
    const std::string path = plan_.PathOf(file);
    if (storage::TryWriteObject(storage_, path, content)) return;
    intent.deletes[std::string(file)] = storage_.Stat(path).value_or(storage::ObjectInfo()).version;
  }

  void DeleteLeftovers(const std::vector<Intent>& history, Intent& intent) const {
    for (const auto& [file, object] : contents_) {
      if (storage::NameOf(file).starts_with(storage::kScratchPrefix)) {
        intent.deletes[file] = object.version;
      }
    }
    AddReplacedShards(intent, contents_, plan_, history);
    if (!intent.manifest.empty()) AddLeftOutShards(intent, contents_, plan_, manifest_);
  }

  storage::Storage& storage_;
  const Plan& plan_;
  RejectionLimit limit_;
  const Contents contents_;
  dataset::Manifest manifest_;
  std::string rejected_lines_;
  std::uint64_t reused_ = 0;
  std::uint64_t unindexed_ = 0;
  image::Losses losses_;
  std::uint64_t total_width_ = 0;
  std::uint64_t total_height_ = 0;
};

void Warn(const Plan& plan, const dataset::Manifest& manifest, Progress& progress) {
  if (plan.options.for_scoring) return;
  for (const auto split : dataset::kSplits) {
    const bool asked_for = plan.options.split.value_or(kDefaultShares)[split] > 0;
    if (manifest.splits[split].shards.empty() && (asked_for || plan.shards[split] > 0)) {
      progress.Note(fmt::format("warning: the {} split has no images, so it is left out",
                                dataset::SplitName(split)));
    }
  }
  for (const std::string& warning : dataset::ClassWarnings(manifest)) {
    progress.Note("warning: " + warning);
  }
}

// One image in twenty slows loading by a third, and a handful cost no time worth a warning.
void SuggestRecoding(const Plan& plan, std::uint64_t unindexed, std::uint64_t packed,
                     Progress& progress) {
  constexpr std::uint64_t kFewest = 20;
  constexpr std::uint64_t kOneIn = 20;
  if (plan.options.progressive == Progressive::kBaseline) return;
  if (unindexed < kFewest || unindexed * kOneIn < packed) return;
  progress.Note(fmt::format(
      "warning: {} of {} are progressive or other JPEGs without an index, which load several times "
      "slower. Pack with --progressive baseline --overwrite to recode them losslessly",
      FormatCount(unindexed), Counted(packed, "image")));
}

}  // namespace

Report Commit(storage::Storage& storage, const Plan& plan, Progress& progress) {
  Journal journal(storage, plan.options.dataset);
  Report result{.plan = plan};
  std::string ours;
  std::uint64_t unindexed = 0;
  image::Losses losses;
  std::optional<std::string> committed;
  // Even after our own commit, only another look tells what the folder holds.
  while (!committed) {
    journal.Transact([&](const Journal::State& state) {
      RequireClaim(storage, plan);
      committed = state.manifest;
      if (committed) {
        result.dataset = dataset::Open(storage, plan.options.dataset);
        return Intent();
      }
      Committer committer(storage, plan);
      Intent intent = committer.Decide(journal.History(state, 2), progress);
      ours = intent.manifest;
      result.reused = committer.reused();
      unindexed = committer.unindexed();
      losses = committer.losses();
      return intent;
    });
  }
  if (*committed != ours) {
    result.reused = 0;
    progress.Note("Another run of the same pack finished first. What follows is its dataset");
  }
  Warn(plan, result.dataset->manifest, progress);
  WarnOfLosses(losses, result.dataset->manifest.Packed(), result.plan);
  SuggestRecoding(plan, unindexed, result.dataset->manifest.Packed(), progress);
  return result;
}

}  // namespace shardline::pack
