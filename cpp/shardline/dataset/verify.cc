#include "shardline/dataset/verify.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "shardline/base/text/text.h"
#include "shardline/base/threads/cores.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/dataset/format/image_record.h"
#include "shardline/dataset/format/tfds.h"
#include "shardline/dataset/reading/reader.h"
#include "shardline/dataset/scan.h"
#include "shardline/image/crop.h"

namespace shardline::dataset {
namespace {

void CheckImage(ImageRecord record) {
  constexpr int kSide = 16;
  // The loader trusts an index that has the right length, so only this would notice a wrong one.
  if (!image::IsIndexOf(record.jpeg_index, record.encoded)) {
    throw image::BadImage(image::reason::kCorrupt, "its JPEG index is not that of its image");
  }
  std::array<std::uint8_t, std::size_t{kSide} * kSide * 3> thumbnail{};
  record.jpeg_index = {};  // So that libjpeg is the judge.
  DecodeWhole(record, {kSide, kSide}, thumbnail);
}

class Verifier {
 public:
  Verifier(storage::Storage& storage, const Dataset& dataset, const VerifyOptions& options,
           Progress& progress)
      : storage_(storage), dataset_(dataset), options_(options), progress_(progress) {}

  std::vector<std::string> Run() {
    progress_.Begin("Verifying", dataset_.manifest.Packed());
    for (const Split split : kSplits) CheckSplit(split);
    Try([&] { reader_.Retrying([&] { CheckSideFiles(); }); });
    reader_.RequireUnchanged();
    std::ranges::sort(problems_);
    return problems_;
  }

 private:
  // Whether `check` found nothing wrong.
  bool Try(const std::function<void()>& check) {
    try {
      check();
      return true;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kData) throw;
      const std::scoped_lock lock(mutex_);
      problems_.emplace_back(error.what());
      return false;
    }
  }

  void CheckSplit(Split split) {
    const SplitInfo& info = dataset_.manifest.splits[split];
    const std::size_t earlier_problems = problems_.size();
    class_counts_.assign(info.class_counts.size(), 0);
    ParallelFor(info.shards.size(), ThreadCount(options_.threads),
                [&](std::size_t i) { CheckShard(info.shards[i]); });
    if (problems_.size() == earlier_problems && class_counts_ != info.class_counts) {
      problems_.push_back(fmt::format("{}: the class counts of {} are not those of its records",
                                      Printable(dataset_.PathOf(kManifestFile)), SplitName(split)));
    }
  }

  void CheckShard(const ShardInfo& shard) {
    Offsets indexed;
    const bool index_sound = Try([&] { indexed = reader_.ReadIndex(shard); });
    Offsets found;
    std::vector<std::int64_t> labels;
    const bool records_sound = Try([&] {
      ScanShard(storage_, dataset_, shard, [&](const ImageRecord& record, std::uint64_t offset) {
        if (options_.decode) CheckImage(record);
        found.push_back(offset);
        labels.insert(labels.end(), record.labels.begin(), record.labels.end());
        progress_.Advance(1);
      });
    });
    // What follows the damage is never read.
    if (!records_sound) progress_.Advance(shard.records - found.size());

    const std::scoped_lock lock(mutex_);
    for (const std::int64_t label : labels) ++class_counts_[label];
    if (!index_sound || !records_sound) return;
    if (const auto wrong = std::ranges::mismatch(found, indexed).in1; wrong != found.end()) {
      problems_.emplace_back(
          dataset_.Damage(shard.id.RecordsFile(), *wrong, "its index has no record here").what());
    }
  }

  std::string ReadSideFile(std::string_view file) {
    return reader_.Await(reader_.Start(file), file, 0);
  }

  void CheckSideFiles() {
    for (const auto& [file, expected] : TfdsFiles(dataset_.manifest)) {
      const std::string found = ReadSideFile(file);
      if (found == expected) continue;
      throw dataset_.Damage(file, std::ranges::mismatch(found, expected).in1 - found.begin(),
                            "it does not match the manifest");
    }
    const std::string rejections = ReadSideFile(kRejectedFile);
    const std::uint64_t lines = std::ranges::count(rejections, '\n');
    if (const std::uint64_t expected = Total(dataset_.manifest.rejected); lines != expected) {
      throw dataset_.Damage(kRejectedFile, rejections.size(),
                            fmt::format("it has {}, not {}", Counted(lines, "line"), expected));
    }
  }

  storage::Storage& storage_;
  const Dataset& dataset_;
  const Reader reader_{storage_, dataset_};
  const VerifyOptions& options_;
  Progress& progress_;
  std::mutex mutex_;
  std::vector<std::string> problems_;
  std::vector<std::uint64_t> class_counts_;
};

}  // namespace

std::vector<std::string> Verify(storage::Storage& storage, const Dataset& dataset,
                                const VerifyOptions& options, Progress& progress) {
  return Verifier(storage, dataset, options, progress).Run();
}

}  // namespace shardline::dataset
