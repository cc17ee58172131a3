#pragma once

#include "shardline/source/entry.h"
#include "shardline/source/sorting/scratch_file.h"

namespace shardline::pack {

// A nameless temporary file, for images that came with their entries and would not fit in memory.
class Spool {
 public:
  // Moves the entry's content here, and points the entry at it for as long as the spool lasts.
  void Take(source::Entry& entry);

 private:
  source::ScratchFile file_{"hold the images of compressed files", "them all"};
};

}  // namespace shardline::pack
