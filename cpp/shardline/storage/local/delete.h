#pragma once

#include <string>

#include "shardline/storage/storage.h"

namespace shardline::storage {

// Storage::DeleteVersion on disk. An `IrregularFile` has the empty version.
void DeleteLocalVersion(Storage& storage, const std::string& path, const std::string& version);

}  // namespace shardline::storage
