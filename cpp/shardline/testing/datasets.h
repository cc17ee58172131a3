#pragma once

#include <string>
#include <vector>

#include "shardline/dataset/dataset.h"
#include "shardline/dataset/format/image_record.h"
#include "shardline/dataset/reading/index.h"
#include "shardline/image/encode.h"
#include "shardline/record/framing.h"
#include "shardline/storage/objects.h"

namespace shardline {

// A flat grey picture.
inline std::string GreyPng(std::uint8_t level, int side = 8) {
  return image::EncodePng(
      {{side, side}, 1, std::vector<std::uint8_t>(static_cast<std::size_t>(side) * side, level)});
}

// Writes one train shard and its index, bypassing pack and all its checks.
inline dataset::Dataset HandMadeDataset(storage::Storage& storage, const std::string& folder,
                                        const std::vector<std::string>& classes,
                                        const std::vector<dataset::ImageRecord>& records) {
  dataset::Dataset made{folder, {.classes = classes}};
  std::string frames;
  std::string index;
  for (const dataset::ImageRecord& record : records) {
    const std::string frame = record::Frame(EncodeRecord(record));
    dataset::AppendIndexLine(index, frames.size(), frame.size());
    frames += frame;
  }
  const dataset::ShardId id;
  made.manifest.splits[id.split] = {
      {{id, records.size(), frames.size(),
        storage::WriteObject(storage, made.PathOf(id.RecordsFile()), frames).crc32c.value(),
        storage::WriteObject(storage, made.PathOf(id.IndexFile()), index).crc32c.value()}},
      std::vector<std::uint64_t>(classes.size())};
  return made;
}

}  // namespace shardline
