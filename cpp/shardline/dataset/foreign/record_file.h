#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/dataset/reading/frame_stream.h"
#include "shardline/record/example.h"
#include "shardline/storage/storage.h"

namespace shardline::dataset {

// Reads anyone's TFRecord file from start to end: plain, gzip or zlib, as its content shows.
class RecordFile {
 public:
  RecordFile(storage::Storage& storage, storage::ObjectInfo file);

  // The next checked payload, valid until the next call; nothing at the end. Throws Damage.
  std::optional<std::string_view> Next();

  // Of the payload that Next returned. Throws Damage if it is no tf.train.Example.
  void ForEachFeature(std::string_view payload,
                      const std::function<void(const record::Feature&)>& visit) const;

  bool compressed() const { return frames_.compressed(); }
  // Where the last record starts, counted after decompression.
  std::uint64_t offset() const { return frames_.offset(); }
  // How much of the file has been taken, as it is stored.
  std::uint64_t stored_offset() const { return frames_.stored_offset(); }
  // A kData error that names the file and that offset.
  Error Damage(std::string_view cause) const;

 private:
  const std::string path_;
  FrameStream frames_;
};

// Whether it is named like the metadata and indexes that lie beside shards.
bool IsSideFile(const storage::ObjectInfo& file);

// By its name, or else by its first record.
bool HoldsRecords(storage::Storage& storage, const storage::ObjectInfo& file);

// The TFRecord files that a canonical path stands for, if it is a pattern or a TFDS folder.
// Throws kNotFound if a pattern matches nothing.
std::vector<storage::ObjectInfo> FindRecordFiles(storage::Storage& storage,
                                                 const std::string& path);

}  // namespace shardline::dataset
