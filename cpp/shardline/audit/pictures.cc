#include "shardline/audit/pictures.h"

#include <algorithm>
#include <span>

#include "shardline/base/hash.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/dataset/format/image_record.h"
#include "shardline/dataset/reading/reader.h"
#include "shardline/dataset/scan.h"
#include "shardline/image/encode.h"
#include "shardline/storage/paths/path.h"

namespace shardline::audit {
namespace {

// Smaller than a shard, so that a dataset of few shards keeps every thread busy.
constexpr std::uint64_t kRunBytes = 2 << 20;
constexpr int kIndexesAtOnce = 16;

// Every record's place, from the indexes.
std::vector<Picture> Locate(storage::Storage& storage, const dataset::Dataset& dataset) {
  std::vector<const dataset::ShardInfo*> shards;
  for (const dataset::SplitInfo& split : dataset.manifest.splits.values) {
    for (const dataset::ShardInfo& shard : split.shards) shards.push_back(&shard);
  }
  std::vector<dataset::Offsets> indexes(shards.size());
  ParallelFor(shards.size(), kIndexesAtOnce, [&](std::size_t i) {
    indexes[i] = dataset::Reader(storage, dataset).ReadIndex(*shards[i]);
  });
  std::vector<Picture> records;
  records.reserve(dataset.manifest.Packed());
  for (std::size_t i = 0; i < shards.size(); ++i) {
    const dataset::Offsets& offsets = indexes[i];
    for (std::size_t k = 0; k + 1 < offsets.size(); ++k) {
      records.push_back({.shard = shards[i],
                         .offset = offsets[k],
                         .frame_bytes = static_cast<std::uint32_t>(offsets[k + 1] - offsets[k])});
    }
  }
  return records;
}

// Where each run of neighbouring records starts, then where the last one ends.
std::vector<std::size_t> CutIntoRuns(const std::vector<Picture>& records) {
  std::vector<std::size_t> starts{0};
  for (std::size_t i = 1; i < records.size(); ++i) {
    const Picture& first = records[starts.back()];
    if (records[i].shard != first.shard || records[i].offset - first.offset >= kRunBytes) {
      starts.push_back(i);
    }
  }
  if (!records.empty()) starts.push_back(records.size());
  return starts;
}

// Reads neighbouring records at once, and visits them in order.
void VisitRun(storage::Storage& storage, const dataset::Dataset& dataset,
              std::span<const Picture> run, const dataset::RecordVisitor& visit) {
  const dataset::ShardInfo& shard = *run.front().shard;
  const std::uint64_t start = run.front().offset;
  const std::uint64_t end = run.back().offset + run.back().frame_bytes;
  const std::string bytes =
      dataset::Reader(storage, dataset).ReadFrames(shard, {start, end - start});
  for (const Picture& picture : run) {
    const std::size_t at = std::min<std::size_t>(picture.offset - start, bytes.size());
    dataset::VisitFrame(std::string_view(bytes).substr(at), dataset, shard, picture.offset, visit);
  }
}

void Describe(const dataset::ImageRecord& record, std::size_t number, Pictures& pictures) {
  Picture& picture = pictures.records[number];
  picture.name = record.filename;
  picture.labels = record.labels;
  picture.size = record.size;
  picture.format = record.format;
  picture.grey = record.channels == 1;
  Glimpse glimpse;
  dataset::DecodeWhole(record, {kGlimpseSide, kGlimpseSide}, glimpse);
  pictures.likenesses[number] = {SignatureOf(glimpse), Hash(record.encoded), IsBlank(glimpse)};
  if (!pictures.sketches.empty()) pictures.sketches[number] = SketchOf(glimpse);
}

}  // namespace

Pictures ReadPictures(storage::Storage& storage, const dataset::Dataset& dataset, int threads,
                      Progress& progress, bool with_sketches) {
  progress.Begin("Looking", dataset.manifest.Packed());
  Pictures pictures{Locate(storage, dataset)};
  pictures.likenesses.resize(pictures.records.size());
  if (with_sketches) pictures.sketches.resize(pictures.records.size());
  const std::vector<std::size_t> starts = CutIntoRuns(pictures.records);
  // With a bucket, some decode while others wait.
  const int workers = storage::Scheme(dataset.folder).empty() ? threads : 3 * threads;
  ParallelFor(starts.size() - 1, workers, [&](std::size_t run) {
    std::size_t next = starts[run];
    const auto records = std::span(pictures.records).subspan(next, starts[run + 1] - next);
    VisitRun(storage, dataset, records, [&](const dataset::ImageRecord& record, std::uint64_t) {
      Describe(record, next++, pictures);
    });
    progress.Advance(records.size());
  });
  return pictures;
}

std::string Thumbnail(storage::Storage& storage, const dataset::Dataset& dataset,
                      const Picture& picture, int side) {
  constexpr int kQuality = 60;
  const auto [width, height] = picture.size;
  const std::int64_t longer = std::max({width, height, side});
  const auto shrink = [&](std::int64_t length) { return std::max<int>(1, length * side / longer); };
  image::Pixels pixels{{shrink(width), shrink(height)}, 3};
  pixels.data.resize(image::Area(pixels.size) * 3);
  VisitRun(storage, dataset, {&picture, 1}, [&](const dataset::ImageRecord& record, std::uint64_t) {
    dataset::DecodeWhole(record, pixels.size, pixels.data);
  });
  return image::EncodeJpeg(pixels, kQuality);
}

}  // namespace shardline::audit
