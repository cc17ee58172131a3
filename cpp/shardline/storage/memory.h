#pragma once

#include <memory>

#include "shardline/storage/storage.h"

namespace shardline::storage {

// A private, empty store that behaves like a bucket. Any path will do.
std::unique_ptr<Storage> OpenMemory();

}  // namespace shardline::storage
