#pragma once

#include <memory>
#include <string>

#include "shardline/storage/storage.h"

namespace shardline::storage {

// Writes to a file with no name, syncs it, then links it into place. Makes missing folders.
// `storage` reads whatever is already at `path`.
std::unique_ptr<Writer> CreateLocal(Storage& storage, const std::string& path);

}  // namespace shardline::storage
