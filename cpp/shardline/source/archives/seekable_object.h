#pragma once

#include <archive.h>

#include <cstdint>
#include <cstdio>
#include <exception>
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

}  // namespace shardline::source
