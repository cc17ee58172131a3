#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "shardline/source/entry.h"
#include "shardline/source/folders/reader.h"
#include "shardline/source/options.h"
#include "shardline/source/ranges.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

struct LabelFile {
  storage::ObjectInfo object;
  std::string root = {};                     // What its paths start from. Folders end in a slash.
  std::string base = {};                     // What its entries' names are relative to.
  std::optional<dataset::Split> split = {};  // For every row, whatever the row says.
  bool split_folders = false;                // Otherwise, a path's first folder names its split.
};

// All the label files of a job. They are listed as one, so that rows for one image meet.
struct LabelSource {
  std::vector<LabelFile> files;
  std::vector<FolderSource> folders;  // The job's other sources, which no row may point into.
  bool multi_label = false;
};

// Groups only steer images into splits, so a file for validation or test needs none.
Options OptionsFor(const LabelFile& file, Options options);

// Streams every file, keeps the rows whose key is in `range`, and emits an entry for each image.
void ListLabelled(storage::Storage& storage, const LabelSource& source, const Options& options,
                  const NameRange& range, const std::function<void(Entry&&)>& emit);

}  // namespace shardline::source
