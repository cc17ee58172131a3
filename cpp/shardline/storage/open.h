#pragma once

#include <memory>

#include "shardline/storage/storage.h"

namespace shardline::storage {

// A Storage for every kind of path, choosing the back end by each path's scheme.
// Failures that may pass are retried. Cheap until it is used.
std::unique_ptr<Storage> Open();

}  // namespace shardline::storage
