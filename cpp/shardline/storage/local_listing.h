#pragma once

#include <memory>

#include "shardline/storage/storage.h"

namespace shardline::storage {

// Walks folders in the order a bucket would list them. Holds the names of the open folders only.
std::unique_ptr<Listing> ListLocal(const ListRequest& request);

}  // namespace shardline::storage
