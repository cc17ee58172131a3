#pragma once

#include <functional>
#include <string>
#include <tuple>
#include <vector>

#include "shardline/source/entry.h"
#include "shardline/source/labels/label_file.h"
#include "shardline/source/listing/folder_reader.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

// All the label files of a job. They are listed as one, so that rows for one image meet.
struct LabelSource {
  std::vector<LabelFile> files;
  std::vector<FolderSource> folders;  // The job's other sources, which no row may point into.
  bool multi_label = false;
  std::string negatives = {};  // The option.
  bool whole_labels = false;   // 1.0 is the class 1.

  auto Fields() { return std::tie(files, folders, multi_label, negatives, whole_labels); }
};

// Emits an entry for each image in a block of a LabelSorter's.
void ListSortedRows(storage::Storage& storage, const LabelSource& source, std::string block,
                    const std::function<void(Entry&&)>& emit);

}  // namespace shardline::source
