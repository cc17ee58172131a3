#pragma once

// A pass over a split's records, on several threads.

#include <cstdint>
#include <functional>

#include "shardline/audit/copies/look_alikes.h"
#include "shardline/base/progress.h"
#include "shardline/dataset/dataset.h"
#include "shardline/dataset/format/image_record.h"

namespace shardline::audit {

struct RecordPlace {
  const dataset::ShardInfo* shard = nullptr;
  std::uint64_t offset = 0;
  std::uint32_t frame_bytes = 0;
};

struct Pass {
  storage::Storage& storage;
  const dataset::Dataset& dataset;
  int threads;
  Progress& progress;

  using Visit =
      std::function<void(std::size_t number, const RecordPlace&, const dataset::ImageRecord&)>;

  // Visits the first `count` records, in no order, and advances the progress. Throws kData for
  // damage, naming the file and offset.
  void Over(dataset::Split split, const Visit& visit, std::uint64_t count = UINT64_MAX) const;
};

void VisitRecord(storage::Storage& storage, const dataset::Dataset& dataset,
                 const RecordPlace& place,
                 const std::function<void(const dataset::ImageRecord&)>& visit);

// Its brightness, squeezed into `levels`, which is a square of that side.
void DecodeLevels(const dataset::ImageRecord& record, int side, std::span<std::uint8_t> levels);

Miniature MiniatureOf(const dataset::ImageRecord& record);

}  // namespace shardline::audit
