#include "shardline/dataset/reading/reader.h"

#include <chrono>

#include "shardline/base/text/text.h"
#include "shardline/record/framing.h"

namespace shardline::dataset {

Reader::Reader(storage::Storage& storage, const Dataset& dataset, std::stop_token stop)
    : storage_(storage), dataset_(dataset), stop_(std::move(stop)) {}

std::string Reader::ReadFrames(const ShardInfo& shard, Extent extent) const {
  std::string frames;
  Pinned([&] { frames = AwaitFrames(Start(shard, extent), shard, extent); });
  return frames;
}

storage::ObjectInfo Reader::Stat(std::string_view file) const {
  std::optional<storage::ObjectInfo> object;
  Pinned([&] { object = storage_.Stat(dataset_.PathOf(file)); });
  if (!object) throw dataset_.Damage(file, 0, "the file is missing");
  return *std::move(object);
}

// The manifest has the index's checksum, so another dataset's cannot pass.
Offsets Reader::ReadIndex(const ShardInfo& shard, std::future<std::string> started) const {
  const std::string file = shard.id.IndexFile();
  Offsets offsets;
  Retrying([&] {
    if (!started.valid()) started = Start(file);
    offsets = ParseIndex(Await(std::exchange(started, {}), file, 0), dataset_, shard);
  });
  return offsets;
}

std::future<std::string> Reader::Start(std::string_view file) const {
  return storage_.Read({.path = dataset_.PathOf(file)});
}

std::future<std::string> Reader::Start(const ShardInfo& shard, Extent extent,
                                       std::shared_ptr<std::string> memory) const {
  return storage_.Read({.path = dataset_.PathOf(shard.id.RecordsFile()),
                        .offset = extent.offset,
                        .length = extent.size,
                        .memory = std::move(memory)});
}

std::string Reader::Await(std::future<std::string> read, std::string_view file,
                          std::uint64_t offset) const {
  Wait(read);
  try {
    return read.get();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound) throw;
    throw dataset_.Damage(file, offset, "the file is missing");
  }
}

std::string Reader::AwaitFrames(std::future<std::string> read, const ShardInfo& shard,
                                Extent extent) const {
  const std::string file = shard.id.RecordsFile();
  std::string frames;
  Retrying([&] {
    if (!read.valid()) read = Start(shard, extent);
    frames = Await(std::exchange(read, {}), file, extent.offset);
    for (std::uint64_t at = 0; at < extent.size;) {
      const auto payload = [&] { return record::Payload(std::string_view(frames).substr(at)); };
      at +=
          BlamingShard(dataset_, shard, extent.offset + at, payload).size() + record::kFramingBytes;
    }
  });
  return frames;
}

void Reader::Pinned(std::string mark, const std::function<void()>& reads) const {
  for (int attempt = 0; attempt < kReadAttempts; ++attempt, mark = Mark()) {
    try {
      reads();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kData && error.kind() != ErrorKind::kNotFound) throw;
      if (Confirm(mark)) throw;
      continue;
    }
    if (Confirm(mark)) return;
  }
  throw Replaced("keeps changing");
}

std::string Reader::Mark() const { return dataset_.pin ? dataset_.pin->version() : ""; }

void Reader::Retrying(const std::function<void()>& read) const {
  for (int attempt = 1;; ++attempt) {
    try {
      return read();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kData) throw;
      RequireUnchanged();
      if (attempt == kReadAttempts) throw;
    }
  }
}

void Reader::Wait(const std::future<std::string>& read) const {
  do {
    if (stop_.stop_requested()) throw Error(ErrorKind::kCancelled, "reading was stopped");
  } while (read.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout);
}

// Whether the manifest still has the version `mark`. False if it has another with the same text.
bool Reader::Confirm(const std::string& mark) const {
  Pin* const pin = dataset_.pin.get();
  if (pin == nullptr || (!mark.empty() && ReadManifest(mark, 0))) return true;
  if (pin->version() != mark) return false;
  for (int attempt = 0; attempt < kReadAttempts; ++attempt) {
    const auto object = storage_.Stat(dataset_.PathOf(kManifestFile));
    if (!object) throw Replaced("is gone");
    if (ReadManifest(object->version, std::nullopt) != pin->text()) continue;
    pin->Renew(object->version);
    return false;
  }
  throw Replaced("is not the one that was opened");
}

// Nothing if it no longer has this version.
std::optional<std::string> Reader::ReadManifest(const std::string& version,
                                                std::optional<std::uint64_t> length) const {
  try {
    auto read = storage_.Read({dataset_.PathOf(kManifestFile), version, 0, length});
    Wait(read);
    return read.get();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kChanged && error.kind() != ErrorKind::kNotFound) throw;
    return std::nullopt;
  }
}

Error Reader::Replaced(std::string_view sign) const {
  return {ErrorKind::kChanged,
          "{} was replaced while it was in use: its {} {}. Open it again to read the new dataset, "
          "and pack to a new folder while an old one is being read",
          Printable(dataset_.folder), kManifestFile, sign};
}

}  // namespace shardline::dataset
