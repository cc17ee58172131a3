#pragma once

// The one pass over a dataset's shards.

#include <cstdint>
#include <string>
#include <vector>

#include "shardline/audit/copies/alignment.h"
#include "shardline/audit/copies/matching.h"
#include "shardline/base/progress.h"
#include "shardline/dataset/dataset.h"
#include "shardline/image/image.h"

namespace shardline::audit {

// A record, without its image.
struct Picture {
  std::string name;
  std::vector<std::int64_t> labels;
  const dataset::ShardInfo* shard = nullptr;
  std::uint64_t offset = 0;
  std::uint32_t frame_bytes = 0;
  image::Size size;
  image::Format format = image::Format::kJpeg;
  bool grey = false;

  dataset::Split split() const { return shard->id.split; }
};

// Each list has every record, split by split in the order stored.
struct Pictures {
  std::vector<Picture> records;
  std::vector<Likeness> likenesses;
  std::vector<Sketch> sketches = {};  // If they were asked for.
};

// The result points into `dataset`. Throws kData for damage, naming the file and offset.
Pictures ReadPictures(storage::Storage& storage, const dataset::Dataset& dataset, int threads,
                      Progress& progress, bool with_sketches = false);

// Reads one picture again, as a JPEG whose longer side is at most `side`.
std::string Thumbnail(storage::Storage& storage, const dataset::Dataset& dataset,
                      const Picture& picture, int side);

}  // namespace shardline::audit
