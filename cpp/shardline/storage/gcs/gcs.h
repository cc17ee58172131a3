#pragma once

#include <memory>

#include "shardline/storage/gcs/settings.h"
#include "shardline/storage/storage.h"

namespace shardline::storage::gcs {

// Cloud Storage, for gs:// paths. It retries by itself, and destroying it ends every request at
// once. An object's version is its generation; a pinned object that is gone is kChanged.
std::unique_ptr<Storage> OpenCloudStorage(Settings settings);

}  // namespace shardline::storage::gcs
