#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "shardline/source/labels/label_source.h"
#include "shardline/source/options.h"
#include "shardline/source/ranges.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

// What one pass over a label file shows. Its size is bounded, however long the file.
struct LabelSummary {
  std::string description;
  std::vector<std::string> notes;
  std::set<std::string> classes;  // The first ten thousand.
  bool multi_label = false;
  bool holds_out = false;        // Some row names a split other than train.
  bool in_split_folders = true;  // Every path starts with the name of a split.
};

// Reads label files through, so that a malformed row stops the job before any work starts, and
// samples their keys on the way.
class Census {
 public:
  LabelSummary Take(storage::Storage& storage, const LabelFile& file, const Options& options);

  // Ranges of keys, each with no more rows than a part can hold.
  std::vector<NameRange> Divide(int ways) const;

 private:
  void Sample(std::string key);

  std::uint64_t rows_ = 0;
  bool on_disk_ = true;
  std::vector<std::string> keys_;
};

// The first of `roots` that holds any of the file's first images, if one does.
std::optional<std::string> FindRoot(storage::Storage& storage, const LabelFile& file,
                                    const Options& options, const std::vector<std::string>& roots);

}  // namespace shardline::source
