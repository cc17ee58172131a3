#pragma once

// The --relabel file: a label file whose rows replace the labels of the images that they name.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shardline/source/entry.h"
#include "shardline/source/labels/parsing/rows.h"

namespace shardline::source {

// Its rows in order. A path is an image/filename.
std::vector<Row> ReadNewLabels(storage::Storage& storage, const Options& options);

class Relabelling {
 public:
  Relabelling(storage::Storage& storage, const Options& options);

  void Apply(Entry& entry) const;
  std::size_t size() const { return labels_.size(); }

 private:
  // A name, and which source it is in. Without that, it is in any.
  using Key = std::pair<std::string, std::optional<std::string_view>>;

  Options options_;
  std::map<Key, std::vector<std::string>> labels_;
};

}  // namespace shardline::source
