#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "shardline/storage/inflater.h"
#include "shardline/storage/objects.h"

namespace shardline::dataset {

// The checked frames of one version of a TFRecord file, from start to end. What fails a check is
// read again before it counts as damage.
class FrameStream {
 public:
  enum class Compression : std::uint8_t { kNone, kDetect };

  FrameStream(storage::Storage& storage, storage::ObjectInfo file, Compression compression);

  // A whole frame, valid until the next call; nothing at the end. Throws kData, with the cause
  // alone.
  std::optional<std::string_view> Next();

  // Where the last frame, or the damage, starts. It is counted after decompression.
  std::uint64_t offset() const { return offset_; }
  // How much of the file has been taken, as it is stored.
  std::uint64_t stored_offset() const;
  bool compressed() const { return inflater_.has_value(); }
  // Whether anything has looked like a frame.
  bool recognised() const;

 private:
  void Seek();
  void NextBlock();
  std::optional<std::string_view> Take();
  void Fill(std::size_t wanted);
  std::string_view NextBytes();

  storage::Storage& storage_;
  const storage::ObjectInfo file_;
  const Compression compression_;
  std::uint64_t offset_ = 0;
  std::uint64_t next_offset_ = 0;

  std::optional<storage::BlockReader> blocks_;
  std::string block_;
  std::uint64_t block_end_ = 0;  // In the file.
  std::string_view unread_block_;
  std::optional<storage::Inflater> inflater_;
  std::string buffer_;
  std::string_view unread_;
};

// From a file's first 12 bytes or more.
bool StartsCompressed(std::string_view bytes);

}  // namespace shardline::dataset
