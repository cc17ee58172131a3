#pragma once

#include "shardline/source/options.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

// Whether the archive starts with an image that has its label in a member of the same key.
bool IsWebDataset(storage::Storage& storage, const storage::ObjectInfo& archive,
                  const Options& options);

}  // namespace shardline::source
