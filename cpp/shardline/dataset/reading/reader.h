#pragma once

// The way to a dataset's files. It tells apart three causes of unexpected bytes: the dataset was
// replaced (kChanged), a read went wrong (it is repeated), or the file is damaged (kData).
//
// A replacement removes the manifest before it touches another file. So whatever was read between
// two sightings of one version of the manifest belongs to that manifest, and one empty read of it
// vouches for any number of shards.

#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include "shardline/dataset/dataset.h"
#include "shardline/dataset/reading/index.h"

namespace shardline::dataset {

// Bytes that fail a checksum are read this many times before they count as damaged.
inline constexpr int kReadAttempts = 4;

struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

// manifest.json as a dataset was opened with it, and the version in which it was last seen.
// Thread-safe without a mutex, which a forked child could find locked for ever.
class Pin {
 public:
  // `version` is empty if it is not known.
  Pin(std::string text, std::string version) : text_(std::move(text)) { Renew(std::move(version)); }
  ~Pin() { delete latest_.load(); }
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;

  const std::string& text() const { return text_; }
  const std::string& version() const { return latest_.load()->name; }

  // For when the same text has another version, as in a copy of the dataset.
  void Renew(std::string version) {
    auto* const latest = new Version{std::move(version)};
    latest->earlier.reset(latest_.exchange(latest));
  }

 private:
  struct Version {
    const std::string name;
    std::unique_ptr<Version> earlier = {};  // Another thread may still be reading it.
  };

  const std::string text_;
  std::atomic<Version*> latest_ = nullptr;
};

// Cheap to make, and thread-safe. The references must outlive it.
class Reader {
 public:
  // Waiting ends with kCancelled once `stop` is requested.
  Reader(storage::Storage& storage, const Dataset& dataset, std::stop_token stop = {});

  // These give only what belongs to the dataset that was opened.

  // Whole neighbouring frames, each of which passes its checksums.
  std::string ReadFrames(const ShardInfo& shard, Extent extent) const;
  // Reads of this version need no further guard.
  storage::ObjectInfo Stat(std::string_view file) const;
  // `started` is a read of the file that the caller began earlier.
  Offsets ReadIndex(const ShardInfo& shard, std::future<std::string> started = {}) const;

  // These are the parts, for callers that read ahead or in bulk.

  std::future<std::string> Start(std::string_view file) const;
  std::future<std::string> Start(const ShardInfo& shard, Extent extent,
                                 std::shared_ptr<std::string> memory = {}) const;
  // Reports a missing file as damage.
  std::string Await(std::future<std::string> read, std::string_view file,
                    std::uint64_t offset) const;
  // As ReadFrames, but only Pinned can say whose they are.
  std::string AwaitFrames(std::future<std::string> read, const ShardInfo& shard,
                          Extent extent) const;

  // Calls `reads`, and makes sure that the dataset stood throughout. If an identical one took its
  // place meanwhile, `reads` is called again.
  void Pinned(const std::function<void()>& reads) const { Pinned(Mark(), reads); }
  // The same for reads that were started earlier, after `mark` was taken.
  void Pinned(std::string mark, const std::function<void()>& reads) const;
  std::string Mark() const;

  // Calls `read` again while it throws kData, up to kReadAttempts times.
  void Retrying(const std::function<void()>& read) const;

  // Throws kChanged, saying that the dataset was replaced, if it was.
  void RequireUnchanged() const { Confirm(Mark()); }

 private:
  void Wait(const std::future<std::string>& read) const;
  bool Confirm(const std::string& mark) const;
  std::optional<std::string> ReadManifest(const std::string& version,
                                          std::optional<std::uint64_t> length) const;
  Error Replaced(std::string_view sign) const;

  storage::Storage& storage_;
  const Dataset& dataset_;
  const std::stop_token stop_;
};

// Returns what `read` does. A kData error from it, which gives the cause alone, becomes damage at
// `offset` in the shard.
template <typename Read>
auto BlamingShard(const Dataset& dataset, const ShardInfo& shard, std::uint64_t offset, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kData) throw;
    throw dataset.Damage(shard.id.RecordsFile(), offset, error.what());
  }
}

}  // namespace shardline::dataset
