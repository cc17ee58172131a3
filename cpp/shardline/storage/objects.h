#pragma once

// Whole-object conveniences over any Storage.

#include <deque>
#include <functional>
#include <future>
#include <optional>
#include <string>
#include <string_view>

#include "shardline/base/error.h"
#include "shardline/storage/storage.h"

namespace shardline::storage {

std::optional<std::string> ReadIfPresent(Storage& storage, const std::string& path);

// Create, Append and Publish.
ObjectInfo WriteObject(Storage& storage, const std::string& path, std::string_view bytes);

// The same, but false if other bytes are there.
bool TryWriteObject(Storage& storage, const std::string& path, std::string_view bytes);

// WriteObject through Replace, whatever is there.
ObjectInfo ReplaceObject(Storage& storage, const std::string& path, std::string_view bytes);

// kChanged and kAlreadyExists, as every store words them.
Error ChangedError(std::string_view path);
Error AlreadyExistsError(std::string_view path);

// Throws kChanged unless the object meets the condition of Storage::Replace.
void RequireVersion(Storage& storage, const std::string& path,
                    const std::optional<std::string>& version);

void ForEachObject(Storage& storage, const ListRequest& request,
                   const std::function<void(ObjectInfo&&)>& visit);

// Reads one version of an object from start to end, a few blocks ahead of the caller.
class BlockReader {
 public:
  BlockReader(Storage& storage, ObjectInfo object);
  // From `offset` on, and without the check of the whole.
  BlockReader(Storage& storage, const ObjectInfo& object, std::uint64_t offset);

  // The next block; empty at the end. Where the store keeps a checksum, the last block comes only
  // if all of them together match it; otherwise kIo.
  std::string Next();

 private:
  Storage& storage_;
  const ObjectInfo object_;
  std::uint64_t requested_ = 0;
  std::uint32_t crc32c_ = 0;
  std::deque<std::future<std::string>> ahead_;
};

// The store's own checksum where it keeps one; otherwise the object is read.
std::uint32_t ChecksumOf(Storage& storage, const ObjectInfo& object);

}  // namespace shardline::storage
