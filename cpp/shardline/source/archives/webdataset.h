#pragma once

#include <functional>

#include "shardline/source/entry.h"
#include "shardline/source/listing/part.h"
#include "shardline/source/options.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

// Whether the archive starts with an image that has its label in a member of the same key.
bool IsWebDataset(storage::Storage& storage, const storage::ObjectInfo& archive,
                  const Options& options);

// Kind::list for a slice that is one shard.
void ListWebDataset(storage::Storage& storage, const Options& options, const Slice& slice,
                    const std::function<void(Entry&&)>& emit);

}  // namespace shardline::source
