#pragma once

#include <memory>
#include <string_view>

#include "shardline/storage/storage.h"

namespace shardline::storage {

// The file system. Links are followed; a file's version is its modification time and size.
// Look-ups, reads and deletes are retried after a transient failure.
std::unique_ptr<Storage> OpenLocal();

// File systems without unnamed files (NFS, FUSE) hold an unpublished object under a name that
// starts with this. A killed process leaves it behind, until a file beside it is replaced.
inline constexpr std::string_view kScratchPrefix = ".shardline-partial-";

}  // namespace shardline::storage
