#include "shardline/dataset/scan.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "shardline/base/hash.h"
#include "shardline/base/text/text.h"
#include "shardline/dataset/reading/frame_stream.h"
#include "shardline/dataset/reading/reader.h"
#include "shardline/record/framing.h"

namespace shardline::dataset {
namespace {

// Finds records by their number in a split.
class RecordLocator {
 public:
  struct Place {
    const ShardInfo& shard;
    Extent extent;
  };

  RecordLocator(const Reader& reader, const SplitInfo& split) : reader_(reader), split_(split) {
    for (const ShardInfo& shard : split.shards) starts_.push_back(starts_.back() + shard.records);
  }

  Place Locate(std::int64_t id) {
    if (id < 0 || std::cmp_greater_equal(id, starts_.back())) {
      throw Error(ErrorKind::kUsage, "there is no record {}; ids run from 0 to {}", id,
                  starts_.back() - 1);
    }
    const std::size_t number = std::ranges::upper_bound(starts_, id) - starts_.begin() - 1;
    const ShardInfo& shard = split_.shards[number];
    Offsets& offsets = indexes_[number];
    if (offsets.empty()) offsets = reader_.ReadIndex(shard);
    const std::uint64_t place = id - starts_[number];
    return {shard, {offsets[place], offsets[place + 1] - offsets[place]}};
  }

 private:
  const Reader& reader_;
  const SplitInfo& split_;
  std::vector<std::uint64_t> starts_ = {0};
  std::map<std::size_t, Offsets> indexes_;
};

void ScanFrames(FrameStream& frames, const Dataset& dataset, const ShardInfo& shard,
                std::uint64_t file_size, const RecordVisitor& visit) {
  const std::string file = shard.id.RecordsFile();
  std::uint64_t offset = 0;
  std::uint32_t crc32c = 0;
  for (std::uint64_t i = 0; i < shard.records; ++i) {
    const auto frame = BlamingShard(dataset, shard, offset, [&] { return frames.Next(); });
    if (!frame) throw dataset.Damage(file, offset, "the record is cut short");
    VisitPayload(record::UncheckedPayload(*frame), dataset, shard, offset, visit);
    crc32c = Crc32c(*frame, crc32c);
    offset += frame->size();
  }
  if (file_size != offset) throw dataset.Damage(file, offset, "bytes follow the last record");
  if (offset != shard.size || crc32c != shard.crc32c) {
    throw dataset.Damage(file, 0, "its records are sound, but it is not the manifest's shard");
  }
}

}  // namespace

void VisitFrame(std::string_view bytes, const Dataset& dataset, const ShardInfo& shard,
                std::uint64_t offset, const RecordVisitor& visit) {
  const auto payload = BlamingShard(dataset, shard, offset, [&] { return record::Payload(bytes); });
  VisitPayload(payload, dataset, shard, offset, visit);
}

void VisitPayload(std::string_view payload, const Dataset& dataset, const ShardInfo& shard,
                  std::uint64_t offset, const RecordVisitor& visit) {
  BlamingShard(dataset, shard, offset, [&] {
    const ImageRecord record = ParseRecord(payload, dataset.manifest);
    try {
      visit(record, offset);
    } catch (const image::BadImage& bad) {
      throw Error(ErrorKind::kData, "{} does not decode: {}", Printable(record.filename),
                  bad.what());
    }
  });
}

std::size_t FrameSizeAt(std::string_view bytes, const Dataset& dataset, const ShardInfo& shard,
                        std::uint64_t offset) {
  return BlamingShard(dataset, shard, offset, [&] { return record::FrameSize(bytes); });
}

void ScanShard(storage::Storage& storage, const Dataset& dataset, const ShardInfo& shard,
               const RecordVisitor& visit) {
  const Reader reader(storage, dataset);
  const storage::ObjectInfo object = reader.Stat(shard.id.RecordsFile());
  try {
    FrameStream frames(storage, object, FrameStream::Compression::kNone);
    ScanFrames(frames, dataset, shard, object.size, visit);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kChanged || error.kind() == ErrorKind::kNotFound) {
      reader.RequireUnchanged();
    }
    throw;
  }
}

void FetchRecords(storage::Storage& storage, const Dataset& dataset, const SplitInfo& split,
                  std::span<const std::int64_t> ids, const RecordVisitor& visit) {
  // Records are read side by side in groups, and one look at the manifest serves a group.
  constexpr std::size_t kGroupRecords = 64;
  constexpr std::uint64_t kGroupBytes = 64 << 20;
  const Reader reader(storage, dataset);
  RecordLocator locator(reader, split);
  while (!ids.empty()) {
    std::vector<RecordLocator::Place> group;
    for (std::uint64_t bytes = 0;
         !ids.empty() && group.size() < kGroupRecords && bytes < kGroupBytes;
         ids = ids.subspan(1)) {
      bytes += group.emplace_back(locator.Locate(ids.front())).extent.size;
    }
    std::vector<std::string> frames(group.size());
    reader.Pinned([&] {
      std::vector<std::future<std::string>> reads;
      reads.reserve(group.size());
      for (const auto& [shard, extent] : group) reads.push_back(reader.Start(shard, extent));
      for (std::size_t i = 0; i < group.size(); ++i) {
        frames[i] = reader.AwaitFrames(std::move(reads[i]), group[i].shard, group[i].extent);
      }
    });
    for (std::size_t i = 0; i < group.size(); ++i) {
      VisitPayload(record::UncheckedPayload(frames[i]), dataset, group[i].shard,
                   group[i].extent.offset, visit);
    }
  }
}

}  // namespace shardline::dataset
