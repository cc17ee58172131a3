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

class FrameStream;

// Reads anyone's TFRecord file from start to end: plain, gzip or zlib, as its content shows.
class RecordFile {
 public:
  RecordFile(storage::Storage& storage, storage::ObjectInfo file);
  ~RecordFile();

  // The next checked payload, valid until the next call; nothing at the end. Throws Damage.
  std::optional<std::string_view> Next();

  bool compressed() const;
  // Where the last record starts, counted after decompression.
  std::uint64_t offset() const;
  // How much of the file has been taken, as it is stored.
  std::uint64_t stored_offset() const;
  // A kData error that names the file and that offset.
  Error Damage(std::string_view cause) const;

 private:
  const std::string path_;
  const std::unique_ptr<FrameStream> frames_;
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
