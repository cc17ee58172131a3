#pragma once

// Zip and tar files, read from start to end. Nothing is ever written under a member's name.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "shardline/source/entry.h"
#include "shardline/source/listing/archive_names.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

struct Member {
  std::string name;          // Relative, with no . or .. in it.
  std::uint64_t number = 0;  // Its place in the archive.
  std::uint64_t size = 0;
  std::optional<std::uint64_t> offset = {};  // Of its bytes, if they lie there as they are.
  std::optional<std::string> link = {};      // The member that it stands for.
};

struct ArchiveReading {
  std::string encoding = {};  // Of those names in a zip that it does not mark as UTF-8.
  bool as_read = false;       // A tar need not end as a whole one does.
};

// Failures are kData, and so is an archive that inflates past the limit.
class ArchiveReader {
 public:
  ArchiveReader(storage::Storage& storage, storage::ObjectInfo archive,
                const ArchiveReading& reading = {});
  ~ArchiveReader();

  // The next file or link; nothing at the end.
  std::optional<Member> Next();

  // The last member's bytes, or the first `most`; nothing if that member is damaged.
  std::optional<std::string> Content(std::uint64_t most = UINT64_MAX);

  bool is_zip() const;

  // How far into the archive's own bytes it has come.
  std::uint64_t Position() const;

  // Gives `entry` the last member as its image, or rejects it.
  void Attach(Entry& entry);

 private:
  class Impl;
  const std::unique_ptr<Impl> impl_;
};

void RejectAsDamaged(Entry& entry);

}  // namespace shardline::source
