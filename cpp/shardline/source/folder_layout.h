#pragma once

#include <string>
#include <vector>

#include "shardline/source/folders.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

// Fills in `split_folders` and `unlabelled` from a look at the top folders, and returns the layout
// in words. Throws, saying what was seen, when no class folder holds an image.
std::string ReadFolderLayout(storage::Storage& storage, FolderSource& source,
                             std::vector<std::string>& notes);

}  // namespace shardline::source
