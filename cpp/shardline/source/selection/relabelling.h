#pragma once

// The --relabel file: a label file whose rows replace the labels of the images that they name.

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shardline/source/entry.h"
#include "shardline/source/labels/parsing/rows.h"

namespace shardline::source {

// How --relabel and --exclude name an image: by name or path, and perhaps by the source that it is
// in (see OriginOf).
using ImageKey = std::pair<std::string, std::optional<std::string_view>>;
using NamedImages = std::map<ImageKey, std::uint64_t>;  // Each with its line's number.

// Those that stand for the entry, the most exact first.
std::array<ImageKey, 3> KeysOf(const Entry& entry, const Options& options);

// Its rows in order. A path is an image/filename.
std::vector<Row> ReadNewLabels(storage::Storage& storage, const Options& options);

class Relabelling {
 public:
  Relabelling(storage::Storage& storage, const Options& options);

  // Null unless a row names the entry.
  const std::vector<std::string>* LabelsOf(const Entry& entry) const;

  // Marks any entry that a row names as `relabelled`. An image's old labels become `lost_labels`.
  void Apply(Entry& entry) const;

  const NamedImages& images() const { return images_; }

 private:
  Options options_;
  NamedImages images_;
  std::map<ImageKey, std::vector<std::string>> labels_;
};

}  // namespace shardline::source
