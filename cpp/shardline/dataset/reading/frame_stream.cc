#include "shardline/dataset/reading/frame_stream.h"

#include <algorithm>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/dataset/reading/reader.h"
#include "shardline/record/framing.h"

namespace shardline::dataset {

FrameStream::FrameStream(storage::Storage& storage, storage::ObjectInfo file,
                         Compression compression)
    : storage_(storage), file_(std::move(file)), compression_(compression) {
  Seek();
}

std::optional<std::string_view> FrameStream::Next() {
  offset_ = next_offset_;
  for (int attempt = 1;; ++attempt) {
    try {
      if (attempt > 1) Seek();
      return Take();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kData || attempt == kReadAttempts) throw;
    }
  }
}

std::uint64_t FrameStream::stored_offset() const {
  return compressed() ? block_end_ - unread_block_.size() : next_offset_;
}

bool FrameStream::recognised() const { return offset_ > 0 || record::StartsWithFrame(unread_); }

// Starts reading afresh at `offset_`. A compressed file has to be inflated from its start.
void FrameStream::Seek() {
  const std::uint64_t start = compressed() ? 0 : offset_;
  blocks_.emplace(storage_, file_, start);
  block_end_ = start;
  NextBlock();
  unread_ = {};
  if (offset_ == 0) inflater_.reset();
  const bool detect = offset_ == 0 && compression_ == Compression::kDetect;
  if (detect ? StartsCompressed(block_) : compressed()) inflater_.emplace();
  for (std::uint64_t skip = offset_ - start; skip > 0;) {
    Fill(1);
    if (unread_.empty()) throw Error(ErrorKind::kData, "its compression is damaged or cut short");
    const std::size_t count = std::min<std::uint64_t>(skip, unread_.size());
    unread_.remove_prefix(count);
    skip -= count;
  }
}

void FrameStream::NextBlock() {
  unread_block_ = block_ = blocks_->Next();
  block_end_ += block_.size();
}

std::optional<std::string_view> FrameStream::Take() {
  Fill(record::kHeaderBytes);
  if (unread_.empty()) return std::nullopt;
  Fill(record::FrameSize(unread_));
  const std::string_view frame =
      unread_.substr(0, record::Payload(unread_).size() + record::kFramingBytes);
  unread_.remove_prefix(frame.size());
  next_offset_ += frame.size();
  return frame;
}

void FrameStream::Fill(std::size_t wanted) {
  while (unread_.size() < wanted) {
    const std::string_view more = NextBytes();
    if (more.empty()) return;
    buffer_.erase(0, buffer_.size() - unread_.size());
    unread_ = buffer_ += more;
  }
}

// Empty at the end.
std::string_view FrameStream::NextBytes() {
  while (true) {
    if (unread_block_.empty()) NextBlock();
    if (!inflater_) return std::exchange(unread_block_, {});
    if (unread_block_.empty() && inflater_->member_ended()) return {};
    if (const auto bytes = inflater_->Inflate(unread_block_); !bytes.empty()) return bytes;
  }
}

bool StartsCompressed(std::string_view bytes) {
  if (bytes.size() < 2 || record::StartsWithFrame(bytes)) return false;
  const unsigned header =
      static_cast<std::uint8_t>(bytes[0]) << 8 | static_cast<std::uint8_t>(bytes[1]);
  return header == 0x1f8b || (header >> 8 == 0x78 && header % 31 == 0);
}

}  // namespace shardline::dataset
