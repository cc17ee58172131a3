#include "shardline/pack/commit.h"

#include <deque>
#include <map>
#include <utility>

#include "shardline/base/json.h"
#include "shardline/dataset/describe.h"
#include "shardline/dataset/tfds.h"
#include "shardline/image/prepare.h"
#include "shardline/pack/claim.h"
#include "shardline/pack/receipt.h"
#include "shardline/storage/local.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/path.h"

namespace shardline::pack {
namespace {

class Committer {
 public:
  Committer(storage::Storage& storage, const Plan& plan)
      : storage_(storage), plan_(plan), limit_(plan) {}

  Report Run() {
    storage::ForEachObject(storage_, {.prefix = plan_.PathOf("")},
                           [&](storage::ObjectInfo&& object) { present_[object.path] = object; });
    AddReceipts();
    Conclude();

    RequireClaim(storage_, plan_);
    Replace(dataset::kRejectedFile, rejected_lines_);
    for (const auto& [file, content] : dataset::TfdsFiles(manifest_)) Replace(file, content);
    RemoveLeftovers();
    RequireClaim(storage_, plan_);
    storage::WriteObject(storage_, plan_.PathOf(dataset::kManifestFile), FormatManifest(manifest_));
    return {.plan = plan_, .dataset = {{plan_.options.dataset, manifest_}}, .reused = reused_};
  }

 private:
  Error Unfinished(const std::string& file, std::string_view problem) const {
    return {ErrorKind::kData, "cannot finish the dataset: {} {}. Run the same command again",
            Printable(plan_.PathOf(file)), problem};
  }

  void AddReceipts() {
    constexpr std::size_t kReadsAhead = 64;
    const std::vector<dataset::ShardId> shards = dataset::AllShards(plan_.shards);
    std::deque<std::future<std::string>> reads;
    auto next = shards.begin();
    for (const dataset::ShardId& shard : shards) {
      for (; next != shards.end() && reads.size() < kReadsAhead; ++next) {
        for (const std::string& file : next->Files()) {
          if (!present_.contains(plan_.PathOf(file))) throw Unfinished(file, "is missing");
        }
        reads.push_back(storage_.Read({.path = plan_.PathOf(next->ReceiptFile())}));
      }
      Add(ParseReceipt(reads.front().get(), shard));
      reads.pop_front();
    }
  }

  void Add(const Receipt& receipt) {
    const dataset::ShardInfo& shard = receipt.shard;
    if (manifest_.build.empty() || image::CodecsStillMatch(manifest_.build, receipt.build)) {
      manifest_.build = receipt.build;  // It may name a codec that was installed meanwhile.
    }
    if (receipt.fingerprint != plan_.fingerprint ||
        !image::CodecsStillMatch(receipt.build, manifest_.build)) {
      throw Unfinished(shard.id.ReceiptFile(), "comes from another plan or build");
    }
    const storage::ObjectInfo& object = present_.at(plan_.PathOf(shard.id.RecordsFile()));
    if (object.size != shard.size || object.crc32c.value_or(shard.crc32c) != shard.crc32c) {
      throw Unfinished(shard.id.RecordsFile(), "does not match its receipt");
    }

    dataset::SplitInfo& split = manifest_.splits[shard.id.split];
    split.shards.push_back(shard);
    split.class_counts.resize(plan_.classes.size());
    for (const auto& [label, count] : receipt.class_counts) split.class_counts.at(label) += count;
    dataset::AddTally(manifest_.converted, receipt.converted);
    reused_ += receipt.reused;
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
    if (manifest_.splits[dataset::Split::kTrain].Records() == 0) {
      throw Error(ErrorKind::kData,
                  "the train split is empty: every image for it was rejected. Mend the files and "
                  "pack with --overwrite.{}",
                  limit_.Details());
    }
    manifest_.options = CompactJson(Recipe(plan_.options));
    manifest_.classes = plan_.classes;
    manifest_.multi_label = plan_.multi_label;
    manifest_.rejected = limit_.tally();
    manifest_.ignored = plan_.ignored;
    manifest_.mean_width = static_cast<int>(total_width_ / packed);
    manifest_.mean_height = static_cast<int>(total_height_ / packed);
    for (dataset::SplitInfo& split : manifest_.splits.values) {
      if (split.Records() > 0) continue;
      const dataset::SplitInfo empty = std::exchange(split, {});
      for (const dataset::ShardInfo& shard : empty.shards) {
        left_out_.push_back(shard.id);
      }
    }
  }

  // An earlier attempt that died before its manifest may have left other content.
  void Replace(std::string_view file, std::string_view content) {
    const std::string path = plan_.PathOf(file);
    if (present_.contains(path) && storage::ReadIfPresent(storage_, path) != content) {
      storage_.Delete(path);
    }
    storage::WriteObject(storage_, path, content);
  }

  // A split that is left out keeps its files in sources/, which account for its rejections.
  void RemoveLeftovers() {
    for (const dataset::ShardId& shard : left_out_) {
      storage_.Delete(plan_.PathOf(shard.RecordsFile()));
      storage_.Delete(plan_.PathOf(shard.IndexFile()));
    }
    for (const auto& [path, object] : present_) {
      if (storage::NameOf(path).starts_with(storage::kScratchPrefix)) storage_.Delete(path);
    }
  }

  storage::Storage& storage_;
  const Plan& plan_;
  RejectionLimit limit_;
  std::map<std::string, storage::ObjectInfo> present_;
  dataset::Manifest manifest_;
  std::string rejected_lines_;
  std::vector<dataset::ShardId> left_out_;
  std::uint64_t reused_ = 0;
  std::uint64_t total_width_ = 0;
  std::uint64_t total_height_ = 0;
};

void Warn(const Plan& plan, const dataset::Manifest& manifest, Progress& progress) {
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

}  // namespace

Report Commit(storage::Storage& storage, const Plan& plan, Progress& progress) {
  RequireClaim(storage, plan);
  const bool done = storage.Stat(plan.PathOf(dataset::kManifestFile)).has_value();
  Report result = done ? Report{plan, dataset::Open(storage, plan.options.dataset)}
                       : Committer(storage, plan).Run();
  Warn(plan, result.dataset->manifest, progress);
  return result;
}

}  // namespace shardline::pack
