#pragma once

// The one pass over a dataset's shards.

#include <cstdint>
#include <string>
#include <vector>

#include "shardline/audit/copies/alignment.h"
#include "shardline/audit/copies/matching.h"
#include "shardline/audit/records.h"
#include "shardline/dataset/dataset.h"
#include "shardline/image/image.h"

namespace shardline::audit {

// A record, without its image.
struct Picture {
  std::string name;
  std::vector<std::int64_t> labels;
  RecordPlace place;
  image::Size size;
  image::Format format = image::Format::kJpeg;
  bool grey = false;

  dataset::Split split() const { return place.shard->id.split; }
};

// Each list has every record, split by split in the order stored.
struct Pictures {
  std::vector<Picture> records;
  std::vector<Likeness> likenesses;
  std::vector<Sketch> sketches = {};  // These two for --deep.
  std::vector<Print> prints = {};
};

// The result points into the dataset.
Pictures ReadPictures(const Pass& pass, bool deeply = false);

std::vector<Sketch> ReadSketches(const Pass& pass);

// Visits every record, with its number among those of all splits.
void ForEachPicture(const Pass& pass, const Pass::Visit& visit);

// Reads one picture again, as a JPEG whose longer side is at most `side`.
std::string Thumbnail(storage::Storage& storage, const dataset::Dataset& dataset,
                      const Picture& picture, int side);

}  // namespace shardline::audit
