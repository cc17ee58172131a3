#pragma once

#include <cstdint>

#include "shardline/source/entry.h"
#include "shardline/storage/local/posix.h"

namespace shardline::pack {

// A nameless temporary file, for images that came with their entries and would not fit in memory.
class Spool {
 public:
  // Moves the entry's content here, and points the entry at it for as long as the spool lasts.
  void Take(source::Entry& entry);

 private:
  storage::FileDescriptor file_;
  std::uint64_t size_ = 0;
};

}  // namespace shardline::pack
