#pragma once

// Labelled images in TFRecord files that were written elsewhere.

#include <functional>
#include <string>
#include <tuple>
#include <vector>

#include "shardline/source/entry.h"
#include "shardline/source/listing/part.h"
#include "shardline/source/options.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

// Which features hold what. An empty key means that there is none.
struct RecordKeys {
  std::string image;
  std::string label;       // Numbers or names.
  std::string class_name;  // Names for those numbers.
  std::string name;
  std::string names_file;        // Otherwise TFDS's list of those names.
  bool one_hot = false;          // The label is a 0 or a 1 for each class.
  bool keeps_negatives = false;  // Such a label may then be all 0.

  auto Fields() {
    return std::tie(image, label, class_name, name, names_file, one_hot, keeps_negatives);
  }
};

// From the flags, the usual keys and the first record. Throws kUsage, listing the keys there are.
RecordKeys FindRecordKeys(storage::Storage& storage, const std::vector<storage::ObjectInfo>& files,
                          const Options& options);

// Kind::list for a slice whose source is its RecordKeys, and whose payload is its file's name among
// the others. Throws kData if the file is damaged, since what follows the damage is unknown.
void ListRecords(storage::Storage& storage, const Options& options, const Slice& slice,
                 const std::function<void(Entry&&)>& emit);

}  // namespace shardline::source
