#pragma once

#include <memory>

#include "shardline/storage/storage.h"

namespace shardline::storage {

class FolderCache;

// Walks folders in the order a bucket would list them. Holds the names of the open folders only.
// A folder in which the range starts is read through `cache`, which must outlive the listing.
std::unique_ptr<Listing> ListLocal(const ListRequest& request, FolderCache* cache = nullptr);

}  // namespace shardline::storage
