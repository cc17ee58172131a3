#pragma once

#include <archive.h>

#include <cstdint>
#include <cstdio>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "shardline/storage/objects.h"

namespace shardline::source {

// An object as libarchive reads it.
class SeekableObject {
 public:
  SeekableObject(storage::Storage& storage, const storage::ObjectInfo& object)
      : storage_(storage), object_(object) {}

  static la_ssize_t Read(archive* /*unused*/, void* self, const void** bytes) {
    auto& object = *static_cast<SeekableObject*>(self);
    try {
      const std::string_view next = object.NextBytes();
      *bytes = next.data();
      return std::ssize(next);
    } catch (...) {
      object.failure_ = std::current_exception();  // It must not unwind through C.
      return ARCHIVE_FATAL;
    }
  }

  static la_int64_t Seek(archive* /*unused*/, void* self, la_int64_t offset, int whence) {
    auto& object = *static_cast<SeekableObject*>(self);
    const std::uint64_t from = whence == SEEK_END ? object.object_.size : object.position_;
    const std::uint64_t target = (whence == SEEK_SET ? 0 : from) + offset;
    if (target > object.object_.size) return ARCHIVE_FAILED;
    object.position_ = target;
    return static_cast<la_int64_t>(target);
  }

  void RethrowFailure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::string_view NextBytes() {
    constexpr std::uint64_t kLongestGapRead = 16 << 20;  // A request costs about as much.
    if (position_ == object_.size) return {};
    if (!blocks_ || position_ < start_ || position_ > start_ + block_.size() + kLongestGapRead) {
      blocks_.emplace(storage_, object_, start_ = position_);
      block_.clear();
    }
    while (position_ >= start_ + block_.size()) {
      start_ += block_.size();
      block_ = blocks_->Next();
      if (block_.empty()) return {};
    }
    const std::string_view rest = std::string_view(block_).substr(position_ - start_);
    position_ += rest.size();
    return rest;
  }

  storage::Storage& storage_;
  const storage::ObjectInfo& object_;
  std::optional<storage::BlockReader> blocks_;
  std::string block_;
  std::uint64_t start_ = 0;  // Of the block.
  std::uint64_t position_ = 0;
  std::exception_ptr failure_;
};

using ArchiveHandle = std::unique_ptr<archive, decltype(&archive_read_free)>;

inline ArchiveHandle NewArchiveHandle() { return {archive_read_new(), archive_read_free}; }

// A tar file's bytes, inflated if they are compressed. They pass through here because libarchive
// takes any block of zeros, or none at all, for the end of a tar, and does not look further.
class TarStream {
 public:
  // False if the object is empty or cannot be inflated.
  bool Open(SeekableObject& bytes) {
    archive* const handle = handle_.get();
    archive_read_support_format_raw(handle);
    archive_read_support_filter_gzip(handle);
    archive_read_support_filter_bzip2(handle);
    archive_read_support_filter_xz(handle);
    archive_read_support_filter_zstd(handle);
    archive_entry* header = nullptr;
    return archive_read_open(handle, &bytes, nullptr, SeekableObject::Read, nullptr) ==
               ARCHIVE_OK &&
           archive_read_next_header(handle, &header) == ARCHIVE_OK;
  }

  static la_ssize_t Read(archive* tar, void* self, const void** bytes) {
    auto& stream = *static_cast<TarStream*>(self);
    std::size_t size = 0;
    la_int64_t offset = 0;
    const int status = archive_read_data_block(stream.handle_.get(), bytes, &size, &offset);
    if (status == ARCHIVE_EOF) return 0;
    if (status != ARCHIVE_OK) {
      archive_copy_error(tar, stream.handle_.get());
      return ARCHIVE_FATAL;
    }
    const std::string_view block(static_cast<const char*>(*bytes), size);
    const std::size_t last = block.find_last_not_of('\0');
    if (last != std::string_view::npos) stream.data_end_ = stream.size_ + last + 1;
    stream.size_ += size;
    return static_cast<la_ssize_t>(size);
  }

  bool is_compressed() const {
    return archive_filter_code(handle_.get(), 0) != ARCHIVE_FILTER_NONE;
  }

  // How far into the object it has come.
  std::uint64_t position() const { return archive_filter_bytes(handle_.get(), -1); }

  // Of the bytes read so far: how many there are, and where the last that is not zero ends.
  std::uint64_t size() const { return size_; }
  std::uint64_t data_end() const { return data_end_; }

 private:
  const ArchiveHandle handle_ = NewArchiveHandle();
  std::uint64_t size_ = 0;
  std::uint64_t data_end_ = 0;
};

}  // namespace shardline::source
