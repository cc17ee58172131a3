#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "shardline/source/labels/label_file.h"
#include "shardline/source/sorting/sorter.h"

namespace shardline::source {

// Finds the rows' images by listing `file.searched`: a path under any of those folders, or a bare
// name at any depth. Rows and files meet in a sort, so its memory is bounded.
class ImageSearch {
 public:
  ImageSearch(storage::Storage& storage, const LabelFile& file, Progress* progress);

  void Add(const Row& row);

  // Gives each row back, with its image's path from `file.root`, and returns how many have one.
  // Throws kData for a row that fits two images.
  std::uint64_t Finish(const std::function<void(const Row&)>& visit);

 private:
  const LabelFile& file_;
  Sorter sorter_;
};

}  // namespace shardline::source
