#include "shardline/audit/records.h"

#include <algorithm>
#include <vector>

#include "shardline/base/threads/thread_pool.h"
#include "shardline/dataset/reading/reader.h"
#include "shardline/dataset/scan.h"
#include "shardline/storage/paths/path.h"

namespace shardline::audit {
namespace {

// Smaller than a shard, so that a dataset of few shards keeps every thread busy.
constexpr std::uint64_t kRunBytes = 2 << 20;
constexpr std::size_t kRunRecords = 256;
constexpr int kIndexesAtOnce = 16;

// Neighbouring records, which are read at once.
struct Run {
  const dataset::ShardInfo* shard;
  std::span<const std::uint64_t> offsets;  // And where the last one ends.
  std::size_t first_number;
};

void VisitRun(storage::Storage& storage, const dataset::Dataset& dataset, const Run& run,
              const Pass::Visit& visit) {
  const std::uint64_t start = run.offsets.front();
  const std::string bytes =
      dataset::Reader(storage, dataset).ReadFrames(*run.shard, {start, run.offsets.back() - start});
  for (std::size_t i = 0; i + 1 < run.offsets.size(); ++i) {
    const RecordPlace place{run.shard, run.offsets[i],
                            static_cast<std::uint32_t>(run.offsets[i + 1] - run.offsets[i])};
    const std::size_t at = std::min<std::size_t>(place.offset - start, bytes.size());
    dataset::VisitFrame(std::string_view(bytes).substr(at), dataset, *run.shard, place.offset,
                        [&](const dataset::ImageRecord& record, std::uint64_t) {
                          visit(run.first_number + i, place, record);
                        });
  }
}

}  // namespace

void Pass::Over(dataset::Split split, const Visit& visit, std::uint64_t count) const {
  const std::vector<dataset::ShardInfo>& shards = dataset.manifest.splits[split].shards;
  std::size_t needed = 0;
  for (std::uint64_t records = 0; needed < shards.size() && records < count;) {
    records += shards[needed++].records;
  }
  std::vector<dataset::Offsets> indexes(needed);
  ParallelFor(needed, kIndexesAtOnce, [&](std::size_t i) {
    indexes[i] = dataset::Reader(storage, dataset).ReadIndex(shards[i]);
  });
  std::vector<Run> runs;
  std::size_t number = 0;
  for (std::size_t i = 0; i < needed; ++i) {
    for (std::span rest(indexes[i]); rest.size() > 1 && number < count;) {
      const std::size_t fitting =
          std::ranges::lower_bound(rest, rest[0] + kRunBytes) - rest.begin();
      const auto records =
          std::min<std::size_t>({fitting, rest.size() - 1, kRunRecords, count - number});
      runs.push_back({&shards[i], rest.first(records + 1), number});
      rest = rest.subspan(records);
      number += records;
    }
  }
  // With a bucket, some decode while others wait.
  const int workers = storage::Scheme(dataset.folder).empty() ? threads : 3 * threads;
  ParallelFor(runs.size(), workers, [&](std::size_t i) {
    VisitRun(storage, dataset, runs[i], visit);
    progress.Advance(runs[i].offsets.size() - 1);
  });
}

void VisitRecord(storage::Storage& storage, const dataset::Dataset& dataset,
                 const RecordPlace& place,
                 const std::function<void(const dataset::ImageRecord&)>& visit) {
  const std::array<std::uint64_t, 2> offsets = {place.offset, place.offset + place.frame_bytes};
  VisitRun(
      storage, dataset, {place.shard, offsets, 0},
      [&](std::size_t, const RecordPlace&, const dataset::ImageRecord& record) { visit(record); });
}

void DecodeLevels(const dataset::ImageRecord& record, int side, std::span<std::uint8_t> levels) {
  std::vector<std::uint8_t> rgb(3 * levels.size());
  dataset::DecodeWhole(record, {side, side}, rgb);
  for (std::size_t i = 0; i < levels.size(); ++i) levels[i] = Brightness(&rgb[3 * i]) / 256;
}

Miniature MiniatureOf(const dataset::ImageRecord& record) {
  Miniature miniature{.aspect = static_cast<float>(record.size.width) /
                                static_cast<float>(record.size.height)};
  DecodeLevels(record, Miniature::kSide, miniature.levels);
  return miniature;
}

}  // namespace shardline::audit
