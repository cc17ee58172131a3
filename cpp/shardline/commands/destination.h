#pragma once

// The last path of `pack` and `run` is written to, and the others are read. So a forgotten DATASET,
// or a pattern that the shell has expanded, leaves a source in its place.

#include <string>
#include <string_view>

#include "shardline/source/options.h"
#include "shardline/storage/storage.h"

namespace shardline::commands {

struct Destination {
  std::string path;           // Canonical.
  std::string_view argument;  // DATASET or OUTPUT.
};

// Throws kUsage if its name is that of a label file, an archive or a pattern. For where storage
// cannot be asked.
void RefuseSourceByName(const Destination& destination);

// Throws kUsage if it is a file, a pattern, or a folder of images that the command did not write.
void RefuseSource(storage::Storage& storage, const Destination& destination,
                  const source::Options& sources);

}  // namespace shardline::commands
