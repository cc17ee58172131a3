#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shardline/source/drivers/driver.h"
#include "shardline/source/listing/folder_reader.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

// Where the images of a split's folder lie if it has no classes: there, or in one like images/.
std::optional<std::string> ClasslessFolder(storage::Storage& storage, const FolderSource& source,
                                           const std::string& folder);

// The folders under the root that hold images, if all of them are named after splits.
std::vector<std::string> SplitFolders(storage::Storage& storage, const FolderSource& source);

// Fills in `split_folders` and `unlabelled`, and returns the names of those that have classes.
std::vector<std::string> ReadSplitFolders(Context& context, FolderSource& source,
                                          const std::vector<std::string>& splits);

// Fills in `split_folders` and `unlabelled` from a look at the top folders, and returns the layout
// in words. Throws, saying what was seen, when no class folder holds an image.
std::string ReadFolderLayout(Context& context, FolderSource& source);

}  // namespace shardline::source
