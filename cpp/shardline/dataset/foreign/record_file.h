#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/storage/objects.h"

namespace shardline::dataset {

// Reads anyone's TFRecord file from start to end: plain, gzip or zlib, as its content shows.
class RecordFile {
 public:
  RecordFile(storage::Storage& storage, storage::ObjectInfo file);
  ~RecordFile();

  // The next checked payload, valid until the next call; nothing at the end. Throws Damage.
  std::optional<std::string_view> Next();

  bool compressed() const { return inflater_ != nullptr; }
  // Where the last record starts, counted after decompression.
  std::uint64_t offset() const { return offset_; }
  // A kData error that names the file and that offset.
  Error Damage(std::string_view cause) const;

 private:
  class Inflater;

  void Fill(std::size_t wanted);

  const std::string path_;
  storage::BlockReader blocks_;
  std::unique_ptr<Inflater> inflater_;
  std::string buffer_;
  std::string_view unread_;
  std::uint64_t offset_ = 0;
  std::uint64_t next_offset_ = 0;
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
